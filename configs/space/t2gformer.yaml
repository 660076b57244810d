model:
  d_token: {type: int, low: 32, high: 192, step: 16}
  n_layers: {type: int, low: 1, high: 4}
  d_ffn_factor: {type: uniform, low: 0.66, high: 2.66}
  attention_dropout: {type: uniform, low: 0.0, high: 0.5}
  ffn_dropout: {type: uniform, low: 0.0, high: 0.5}
  col_lr: {type: log, low: 5.0e-3, high: 5.0e-2}
trainer:
  lr: {type: log, low: 1.0e-4, high: 3.0e-3}
  weight_decay: {type: log, low: 1.0e-6, high: 1.0e-1}
