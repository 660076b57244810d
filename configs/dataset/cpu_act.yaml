# Computer Activity: regression, 8,192 rows. OpenML dataset 197.
defaults: [openml, _self_]

name: cpu_act
id: 197
