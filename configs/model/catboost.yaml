# @package _global_
# CatBoost.
defaults:
  - _booster
  - _self_
  - override /space: catboost

about:
  revision: 3
  family: trees
  cost: seconds
  try_first: true
  requires: catboost
  extra: boosters
  size_keys: [model.depth, model.border_count]
  exports: true

model:
  _target_: tabbench.models.catboost.CatBoost
  gpu: false # train with CUDA
  n_estimators: 2000
  learning_rate: 0.08
  depth: 6
  l2_leaf_reg: 3.0
  random_strength: 1.0
  border_count: auto # one for every 32 training rows, from 32 to 254
  one_hot_max_size: 10
  max_ctr_complexity: 2

trainer:
  min_gain: 0.001
