model:
  num_layers: {type: int, low: 1, high: 3}
  layer_dim: {type: choice, values: [64, 128, 256]}
  depth: {type: int, low: 4, high: 6}
  tree_dim: {type: int, low: 2, high: 3}
trainer:
  lr: {type: log, low: 1.0e-3, high: 1.0e-1}
  weight_decay: {type: log, low: 1.0e-6, high: 1.0e-2, or_zero: true}
