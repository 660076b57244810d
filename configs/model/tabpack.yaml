# @package _global_
# TabPack: 16 MLPs of random settings, 64 wide, trained as one and blended as they go.
defaults:
  - _self_
  - override /space: tabpack

about:
  revision: 2
  family: mlp
  cost: a minute
  trainer_keys:
    [batch_size, max_epochs, patience, stop_on, min_gain, time_limit, precision, eval_batch_size]
  size_keys: [model.n_members, model.d_embedding, model.d_block]
  exports: true

model:
  _target_: tabbench.models.tabpack.TabPack
  n_members: 16
  d_block: 64
  # Each member draws its own from these ranges.
  n_blocks: [1, 3]
  dropout: [0.0, 0.3] # half of them have none
  d_embedding: [2, 6] # the number itself, and waves of it
  frequency_scale: [0.01, 1.0] # this and the next three on a log scale
  muon_lr: [3.0e-3, 5.0e-2] # for the blocks' matrices
  lr: [1.0e-3, 1.0e-2] # AdamW's, for the rest
  weight_decay: [1.0e-3, 1.0]
  initial_gain: 0.5 # of the embeddings
  member_patience: 8 # epochs without a better score until a member leaves the pack
  max_ensemble: 16

trainer:
  patience: 12 # of the ensemble
  min_gain: 0.002

preprocess:
  scaling: quantile
  encoding: onehot
  max_categories: 100
