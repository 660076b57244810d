# @package _global_
# TabM with its authors' settings, 512 wide.
defaults:
  - tabm
  - _as_published
  - _self_

model:
  backbone:
    d_block: 512

trainer:
  patience: 16
