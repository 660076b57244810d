# @package _global_
# TabTransformer at its authors' size, 32 wide with 6 layers.
defaults:
  - tabtransformer
  - _as_published
  - _self_

model:
  dim: 32
  depth: 6
  heads: 8

trainer:
  lr: 1.0e-4
  patience: 15
