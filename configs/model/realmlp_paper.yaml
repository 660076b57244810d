# @package _global_
# RealMLP with its authors' tuned defaults: 256 epochs, and smoothed labels.
defaults:
  - realmlp
  - _as_published
  - _self_

model:
  ls_eps: 0.1

trainer:
  batch_size: 256
  max_epochs: 256
