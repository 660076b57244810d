# A TALENT folder, with its own split: set dataset.path.
source: talent
path: null
target: null
