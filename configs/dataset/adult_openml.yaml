# Adult: binary, 48,842 rows. OpenML task 7592.
defaults: [openml_task, _self_]

name: adult_openml
id: 7592
