# A CSV or TSV file, gzipped or not: set dataset.path and dataset.target.
defaults: [file, _self_]

source: csv
