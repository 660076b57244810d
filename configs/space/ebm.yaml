model:
  learning_rate: {type: log, low: 0.02, high: 0.3}
  pairs_per_column: {type: log, low: 0.5, high: 5.0, or_zero: true}
  max_leaves: {type: int, low: 2, high: 3}
  smoothing_rounds: {type: int, low: 0, high: 1000}
  interaction_smoothing_rounds: {type: int, low: 0, high: 100}
  min_samples_leaf: {type: int, low: 2, high: 20}
  gain_scale: {type: log, low: 0.5, high: 5.0}
  cat_smooth: {type: log, low: 5.0, high: 100.0}
  missing: {type: choice, values: [separate, low, high, gain]}
