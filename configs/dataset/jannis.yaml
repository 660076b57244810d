# Jannis: 4 classes. OpenML task 168330.
defaults: [openml_task, _self_]

name: jannis
id: 168330
