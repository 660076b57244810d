# An ARFF file, whose last column is the default target: set dataset.path.
defaults: [file, _self_]

source: arff
