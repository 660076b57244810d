model:
  d: {type: int, low: 64, high: 384, step: 32}
  d_hidden_factor: {type: uniform, low: 1.0, high: 3.0}
  n_layers: {type: int, low: 1, high: 4}
  hidden_dropout: {type: uniform, low: 0.0, high: 0.5}
  residual_dropout: {type: uniform, low: 0.0, high: 0.3, or_zero: true}
trainer:
  lr: {type: log, low: 3.0e-4, high: 1.0e-2}
  weight_decay: {type: log, low: 1.0e-6, high: 1.0e-1, or_zero: true}
preprocess:
  scaling: {type: choice, values: [standard, quantile]}
