# @package _global_
# TabR with its authors' default settings (TabR-S), 265 wide.
defaults:
  - tabr
  - _self_
  - override /space: tabr_paper

model:
  d_main: 265
  context_size: 96
  num_embeddings: null

trainer:
  lr: 3.121e-4
  batch_size: 256
  patience: 16
