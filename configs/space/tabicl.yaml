model:
  norm_methods: {type: choice, values: [none, power, quantile, quantile_rtdl, robust]}
  outlier_threshold: {type: log, low: 2.0, high: 12.0}
  softmax_temperature: {type: uniform, low: 0.7, high: 1.1}
