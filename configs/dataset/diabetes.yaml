# Regression, 442 rows. From scikit-learn.
defaults: [_table, _self_]

source: sklearn
id: diabetes
