# @package _global_
# LightGBM.
defaults:
  - _booster
  - _self_
  - override /space: lightgbm

about:
  revision: 2
  family: trees
  cost: seconds
  try_first: true
  fast: true
  size_keys: [model.num_leaves, model.max_bin]
  exports: true

model:
  _target_: tabbench.models.lightgbm.LightGBM
  gpu: false # train with CUDA, which needs a build of LightGBM that has it
  n_estimators: 5000
  learning_rate: 0.05
  num_leaves: 31
  max_depth: -1
  min_child_samples: 20
  min_child_weight: 1.0e-3
  subsample: 1.0
  subsample_freq: 1
  colsample_bytree: 0.8
  reg_alpha: 0.0
  reg_lambda: 1.0 # at 0, the leaves of a rare class grow without bound
  max_bin: 255
  cat_smooth: 10.0
  min_data_per_group: 100
  extra_trees: false
