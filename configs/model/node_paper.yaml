# @package _global_
# NODE with its authors' settings: 2048 trees and a small, constant learning rate.
defaults:
  - node
  - _self_

model:
  layer_dim: 2048

trainer:
  lr: 1.0e-3
  batch_size: 512
  max_epochs: 2000
  patience: 100
