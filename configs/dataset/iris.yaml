# 3 classes, 150 rows. From scikit-learn.
defaults: [_table, _self_]

source: sklearn
id: iris
