# A file whose extension tells its format: set dataset.path and dataset.target.
defaults: [_table, _self_]

source: file
path: null
test_path: null # a second file with the test rows
separator: null # by default comma, semicolon, tab, pipe or spaces, whichever fits
encoding: null # by default UTF-8, UTF-16 or Windows-1252, whichever fits
sheet: null # a name, or a position from 1
header: null # the line with the column names, from 1; 0 if there is none
header_rows: 1 # with more, the rows below the names are skipped: units, or a survey's questions
max_file_mb: 4000
