# @package _global_
# TabPack with its authors' settings: 64 MLPs, 384 wide.
defaults:
  - tabpack
  - _self_

model:
  n_members: 64
  d_block: 384
  dropout: [0.0, 0.5]
  d_embedding: [8, 32]
  frequency_scale: [0.01, 10.0]
  muon_lr: [1.0e-3, 0.1]
  lr: [1.0e-4, 5.0e-3]
  initial_gain: 0.0
  member_patience: 16
  max_ensemble: 32

trainer:
  max_epochs: 1000
  patience: 32
  min_gain: 0.0
