model:
  n_neighbors: {type: int, low: 5, high: 128, log: true}
  weights: {type: choice, values: [distance, uniform]}
  p: {type: choice, values: [1, 2]}
preprocess:
  scaling: {type: choice, values: [standard, quantile, minmax]}
