# UCI Adult: income above 50K, 48,842 rows, with UCI's own test rows. Bundled.
defaults: [_table, _self_]

source: bundled
id: adult
