# A sheet of a workbook: set dataset.path and dataset.target.
defaults: [file, _self_]

source: excel
