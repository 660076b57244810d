# German Credit: binary, 1,000 rows. OpenML task 31.
defaults: [openml_task, _self_]

name: credit_g
id: 31
