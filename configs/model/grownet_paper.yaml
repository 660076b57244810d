# @package _global_
# GrowNet with its authors' settings, made for half a million rows or more.
defaults:
  - grownet
  - _as_published
  - _self_

model:
  layer_dims: 32
  boost_rate: 1.0

trainer:
  batch_size: 2048
  patience: null
