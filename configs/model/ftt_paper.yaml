# @package _global_
# FT-Transformer with its authors' settings, 192 wide.
defaults:
  - ftt
  - _as_published
  - _self_

model:
  d_token: 192
  kv_compression: null

trainer:
  lr: 1.0e-4
  patience: 16
