# @package _global_
# Explainable boosting machine with its makers' settings: 14 fits in small steps.
defaults:
  - ebm
  - _self_

model:
  outer_bags: 14
  pairs_per_column: auto # 5 for regression, else 3
  max_pairs: 1280 # so never the limit
  learning_rate: auto # 0.04 for regression, else 0.015
  early_stopping_rounds: 100
  interaction_smoothing_rounds: auto # 100 for regression, else 75
  max_interaction_bins: 64
