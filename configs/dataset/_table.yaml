# The keys that every dataset takes. docs/data.md explains them.
target: null
positive: null # of two classes, the one that metrics and thresholds are about; by default the rarer
weight: null # a column of row weights
drop: [] # columns to leave out
numeric: [] # columns whose type is not to be inferred
categorical: []
dates: []
text: [] # free text
missing: [] # more values to read as missing, such as -999
decimal: null # point or comma, where the numbers leave it open
day_first: null # true or false, where the dates leave it open
last_year: null # the latest year that two digits can mean, where the dates leave it open
max_columns: 20000
max_classes: 1000
