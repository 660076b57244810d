# @package _global_
# TabNet: decision steps with sparse attention over the columns.
defaults:
  - _averaged
  - _self_
  - override /space: tabnet

about:
  family: attention
  cost: seconds

model:
  _target_: tabbench.models.tabnet.TabNet
  n_d: 8 # width of a step's decision
  n_a: 8 # width of what a step hands to the next one's attention
  n_steps: 3
  gamma: 1.3 # from 1 up: how freely later steps reuse a column
  n_shared: 2
  n_independent: 2
  cat_emb_dim: 1
  mask_type: sparsemax # sparsemax or entmax
  lambda_sparse: 1.0e-3
  virtual_batch_size: 128
  momentum: 0.1 # of the ghost batch norms
  lr_decay: 0.9 # the rate shrinks by this factor over each `lr_decay_steps` steps
  lr_decay_steps: 500
  pretrain: false # first learn to fill in hidden cells, without the labels
  pretraining_ratio: 0.5 # the share of cells to hide
  pretraining_epochs: 30 # at most

trainer:
  lr: 0.02
  batch_size: auto # 16 to 1024: the largest power of two that gives 16 steps an epoch
  patience: 16
  clip_norm: 1.0
