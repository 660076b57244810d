model:
  d_layers: {type: layers, min_depth: 1, max_depth: 4, low: 64, high: 512, log: true}
  dropout: {type: uniform, low: 0.0, high: 0.5, or_zero: true}
trainer:
  lr: {type: log, low: 3.0e-4, high: 1.0e-2}
  weight_decay: {type: log, low: 1.0e-6, high: 1.0e-1, or_zero: true}
preprocess:
  scaling: {type: choice, values: [standard, quantile]}
