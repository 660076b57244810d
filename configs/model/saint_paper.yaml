# @package _global_
# SAINT with its authors' settings for up to 100 columns, 32 wide.
defaults:
  - saint
  - _as_published
  - _self_

model:
  dim: 32

trainer:
  lr: 1.0e-4
  batch_size: 256
  max_epochs: 100
  patience: null
