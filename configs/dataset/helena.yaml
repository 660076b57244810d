# Helena: 100 classes. OpenML task 168329.
defaults: [openml_task, _self_]

name: helena
id: 168329
