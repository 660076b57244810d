# A file whose extension tells its format: set dataset.path and dataset.target.
source: file
path: null
target: null
