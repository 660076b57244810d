model:
  n_neighbors: {type: int, low: 5, high: 128, log: true} # fewer give probabilities of 0 and 1
  weights: {type: choice, values: [distance, uniform]}
  p: {type: choice, values: [1, 2]}
preprocess:
  scaling: {type: choice, values: [standard, quantile, minmax]}
