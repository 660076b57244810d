# Binary, 569 rows. From scikit-learn.
defaults: [_table, _self_]

source: sklearn
id: breast_cancer
