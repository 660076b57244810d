# @package _global_
# What the transformers share. Their epochs are dear, and they peak early.
defaults:
  - _averaged
  - _self_

trainer:
  patience: 5
  min_gain: 0.003
