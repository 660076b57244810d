model:
  learning_rate: {type: log, low: 0.01, high: 0.1}
  max_depth: {type: int, low: 3, high: 10}
  min_child_weight: {type: log, low: 0.01, high: 20.0}
  subsample: {type: uniform, low: 0.5, high: 1.0}
  colsample_bytree: {type: uniform, low: 0.3, high: 1.0}
  reg_alpha: {type: log, low: 0.001, high: 5.0, or_zero: true}
  reg_lambda: {type: log, low: 0.01, high: 10.0}
