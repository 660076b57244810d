# A CSV file: set dataset.path and dataset.target.
source: csv
path: null
target: null
