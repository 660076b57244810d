model:
  max_features: {type: uniform, low: 0.1, high: 1.0}
  min_samples_leaf: {type: int, low: 1, high: 32, log: true}
  bootstrap: {type: choice, values: [true, false]}
