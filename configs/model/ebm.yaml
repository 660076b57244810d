# @package _global_
# Explainable boosting machine: a sum of curves that `explain` draws.
defaults:
  - _self_
  - override /space: ebm

about:
  revision: 2
  family: trees
  cost: seconds
  requires: interpret
  extra: ebm
  gpu: false
  early_stopping: false # it stops on a share of the training rows
  trainer_keys: [time_limit]
  size_keys: [model.max_pairs, model.max_bins, model.max_interaction_bins]

model:
  _target_: tabbench.models.ebm.EBM
  outer_bags: 3 # fits to average
  validation_size: 0.15 # the share of the training rows on which a fit stops
  pairs_per_column: 2.0 # 0 leaves only the curves
  max_pairs: 100
  pairs_up_to: 256 # columns; a wider table gets no pairs, since every pair is tried
  learning_rate: 0.1
  max_rounds: 50000
  early_stopping_rounds: 25
  smoothing_rounds: auto # first rounds, with random cuts: 500 for regression, else 75
  interaction_smoothing_rounds: 20
  max_bins: 1024
  max_interaction_bins: 32
  max_leaves: 2
  min_samples_leaf: 4
  min_hessian: auto # 0 for regression, else 1e-4
  gain_scale: 5.0
  min_cat_samples: 10
  cat_smooth: 10.0
  missing: separate # separate, low, high or gain

preprocess:
  scaling: none
  imputation: none
  max_categories: 256 # a pair's table has a cell for every two categories
