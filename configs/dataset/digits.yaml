# 10 classes, 1,797 rows. From scikit-learn.
defaults: [_table, _self_]

source: sklearn
id: digits
