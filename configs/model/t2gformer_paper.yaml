# @package _global_
# T2G-Former with its authors' settings, 192 wide.
defaults:
  - t2gformer
  - _as_published
  - _self_

model:
  d_token: 192
  n_heads: 8

trainer:
  lr: 1.0e-4
  patience: 16
