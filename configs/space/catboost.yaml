model:
  learning_rate: {type: log, low: 0.02, high: 0.2}
  depth: {type: int, low: 4, high: 8}
  l2_leaf_reg: {type: log, low: 0.1, high: 10.0}
  random_strength: {type: log, low: 0.1, high: 10.0, or_zero: true}
  one_hot_max_size: {type: int, low: 2, high: 64, log: true}
