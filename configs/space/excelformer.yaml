model:
  d_token: {type: choice, values: [16, 32, 64, 128]}
  n_blocks: {type: int, low: 2, high: 5}
  n_heads: {type: choice, values: [2, 4, 8]}
  attention_dropout: {type: uniform, low: 0.0, high: 0.5, or_zero: true}
  residual_dropout: {type: uniform, low: 0.0, high: 0.5, or_zero: true}
  mixup: {type: choice, values: [none, feat_mix, hidden_mix]}
  beta: {type: log, low: 0.1, high: 3.0}
trainer:
  lr: {type: log, low: 1.0e-4, high: 1.0e-2}
  weight_decay: {type: log, low: 1.0e-6, high: 1.0e-3, or_zero: true}
