model:
  d: {type: int, low: 64, high: 512, log: true}
  n_cross_layers: {type: int, low: 1, high: 6}
  n_hidden_layers: {type: int, low: 1, high: 6}
  cross_dropout: {type: uniform, low: 0.0, high: 0.5, or_zero: true}
  hidden_dropout: {type: uniform, low: 0.0, high: 0.5}
trainer:
  lr: {type: log, low: 3.0e-5, high: 5.0e-3}
  weight_decay: {type: log, low: 1.0e-6, high: 1.0e-1, or_zero: true}
