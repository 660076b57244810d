# @package _global_
defaults:
  - lightgbm
  - _self_

model:
  n_estimators: 60
