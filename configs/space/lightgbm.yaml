model:
  learning_rate: {type: log, low: 0.01, high: 0.1}
  num_leaves: {type: int, low: 4, high: 128, log: true}
  min_child_samples: {type: int, low: 2, high: 64, log: true}
  subsample: {type: uniform, low: 0.5, high: 1.0}
  colsample_bytree: {type: uniform, low: 0.3, high: 1.0}
  reg_lambda: {type: log, low: 0.01, high: 10.0}
  extra_trees: {type: choice, values: [false, true]}
