model:
  dim: {type: choice, values: [auto, 8, 32]}
  depth: {type: int, low: 1, high: 2}
  ff_dropout: {type: uniform, low: 0.0, high: 0.8}
trainer:
  lr: {type: log, low: 1.0e-4, high: 3.0e-3}
  weight_decay: {type: log, low: 1.0e-6, high: 1.0e-1, or_zero: true}
preprocess:
  scaling: {type: choice, values: [standard, quantile]}
