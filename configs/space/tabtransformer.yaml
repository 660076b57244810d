model:
  dim: {type: int, low: 8, high: 64, step: 8}
  depth: {type: int, low: 1, high: 6}
  heads: {type: choice, values: [2, 4, 8]}
  attn_dropout: {type: uniform, low: 0.0, high: 0.5}
  ff_dropout: {type: uniform, low: 0.0, high: 0.5}
trainer:
  lr: {type: log, low: 1.0e-4, high: 5.0e-3}
  weight_decay: {type: log, low: 1.0e-6, high: 1.0e-1, or_zero: true}
preprocess:
  scaling: {type: choice, values: [standard, quantile]}
