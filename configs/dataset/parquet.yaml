# A Parquet file: set dataset.path and dataset.target.
defaults: [file, _self_]

source: parquet
