# @package _global_
# GRANDE with its authors' settings: 2048 trees, and classes weighted equally.
defaults:
  - grande
  - _as_published
  - _self_

model:
  n_estimators: 2048
  dropout: 0.0
  class_weights: true

trainer:
  lr: 0.01
  batch_size: 256
  max_epochs: 1000
  patience: 50
