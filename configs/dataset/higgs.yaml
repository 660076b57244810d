# Higgs: binary, 98,050 rows. OpenML task 146606.
defaults: [openml_task, _self_]

name: higgs
id: 146606
