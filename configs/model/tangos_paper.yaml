# @package _global_
# TANGOS with its authors' settings: narrow layers, small batches.
defaults:
  - tangos
  - _as_published
  - _self_

model:
  d_layers: null
  dropout: 0.0
  lambda1: 1.0
  lambda2: 0.1
  warmup_epochs: 3

trainer:
  lr: 1.0e-3
  weight_decay: 0.0
  batch_size: 32
  patience: 30

preprocess:
  encoding: onehot
  max_categories: 100
