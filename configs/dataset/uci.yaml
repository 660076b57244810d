# One of the sixteen bundled UCI tables: set dataset.id, as in dataset.id=german.
defaults: [_table, _self_]

source: uci
id: null
