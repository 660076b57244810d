# Bank Marketing: binary, 45,211 rows. OpenML task 14965.
defaults: [openml_task, _self_]

name: bank_marketing
id: 14965
