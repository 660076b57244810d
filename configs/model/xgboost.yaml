# @package _global_
# XGBoost.
defaults:
  - _booster
  - _self_
  - override /space: xgboost

about:
  revision: 2
  family: trees
  cost: seconds
  requires: xgboost
  extra: boosters
  size_keys: [model.max_depth, model.max_bin]
  exports: true

model:
  _target_: tabbench.models.xgboost.XGBoost
  gpu: false # train with CUDA
  n_estimators: 5000
  learning_rate: 0.05
  max_depth: 6
  min_child_weight: 1.0
  subsample: 0.9
  colsample_bytree: 0.8
  colsample_bylevel: 1.0
  gamma: 0.0
  reg_alpha: 0.0
  reg_lambda: 1.0
  max_bin: 256
  max_cat_to_onehot: 4
