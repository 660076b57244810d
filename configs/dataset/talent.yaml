# A TALENT folder, with its own split: set dataset.path.
defaults: [file, _self_]

source: talent
