# Any OpenML task, with its own folds and repeats: set dataset.id.
defaults: [openml, _self_]

source: openml_task
