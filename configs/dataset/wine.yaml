# 3 classes, 178 rows. From scikit-learn.
defaults: [_table, _self_]

source: sklearn
id: wine
