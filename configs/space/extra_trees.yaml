model:
  max_features: {type: uniform, low: 0.1, high: 1.0}
  min_samples_split: {type: int, low: 2, high: 32, log: true}
