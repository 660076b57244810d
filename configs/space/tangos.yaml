model:
  d_layers: {type: layers, min_depth: 1, max_depth: 4, low: 64, high: 256}
  dropout: {type: uniform, low: 0.0, high: 0.5, or_zero: true}
  lambda1: {type: log, low: 1.0e-3, high: 10.0}
  lambda2: {type: log, low: 1.0e-4, high: 1.0}
  subsample: {type: int, low: 30, high: 100}
trainer:
  lr: {type: log, low: 1.0e-4, high: 1.0e-2}
  weight_decay: {type: log, low: 1.0e-6, high: 1.0e-3, or_zero: true}
