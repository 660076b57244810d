# @package _global_
# GrowNet with its authors' settings, made for half a million rows or more.
defaults:
  - grownet
  - _self_

model:
  layer_dims: 32
  anneal: false

trainer:
  lr: 5.0e-3
  batch_size: 2048
  patience: null
