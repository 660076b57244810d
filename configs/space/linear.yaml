model:
  alpha: {type: log, low: 1.0e-3, high: 1.0e+4}
preprocess:
  scaling: {type: choice, values: [standard, quantile, robust]}
