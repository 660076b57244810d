model:
  d_token: {type: int, low: 8, high: 64, step: 8}
  n_layers: {type: int, low: 1, high: 6}
  attention_dropout: {type: uniform, low: 0.0, high: 0.5}
  residual_dropout: {type: uniform, low: 0.0, high: 0.2, or_zero: true}
trainer:
  lr: {type: log, low: 1.0e-4, high: 5.0e-3}
  weight_decay: {type: log, low: 1.0e-6, high: 1.0e-1}
