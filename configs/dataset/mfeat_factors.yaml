# Multiple Features: 10 classes, 2,000 rows. OpenML task 12.
defaults: [openml_task, _self_]

name: mfeat_factors
id: 12
