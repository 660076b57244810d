model:
  layer_dims: {type: int, low: 32, high: 256, log: true}
  dropout: {type: uniform, low: 0.0, high: 0.3, or_zero: true}
  boost_rate: {type: log, low: 0.05, high: 1.0}
  epochs_per_stage: {type: int, low: 1, high: 2}
  correct_epoch: {type: int, low: 1, high: 2}
trainer:
  lr: {type: log, low: 1.0e-4, high: 1.0e-2}
  weight_decay: {type: log, low: 1.0e-6, high: 1.0e-3, or_zero: true}
