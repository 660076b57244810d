# Covertype: 7 classes. OpenML task 7593.
defaults: [openml_task, _self_]

name: covertype
id: 7593
