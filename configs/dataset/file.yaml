# A file whose extension tells its format: set dataset.path and dataset.target.
source: csv
path: null
target: null
