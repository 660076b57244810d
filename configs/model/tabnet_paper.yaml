# @package _global_
# TabNet with its authors' settings for the Adult census data: 16 wide, 5 steps, large batches.
defaults:
  - tabnet
  - _as_published
  - _self_

model:
  n_d: 16
  n_a: 16
  n_steps: 5
  gamma: 1.5
  lambda_sparse: 1.0e-4
  momentum: 0.02
  lr_decay: 0.4
  lr_decay_steps: 2500

trainer:
  lr: 0.02
  batch_size: 4096
  max_epochs: 1200
  patience: 200
