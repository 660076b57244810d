# California housing: regression, 20,640 rows. OpenML dataset 44977.
defaults: [openml, _self_]

name: california_housing
id: 44977
