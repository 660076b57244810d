# @package _global_
# TabM: an ensemble of MLPs that share most weights, 128 wide.
defaults:
  - _averaged
  - _self_
  - override /space: tabm

about:
  family: mlp
  cost: minutes
  try_first: true
  size_keys: [trainer.batch_size, model.k, model.num_embeddings.d_embedding]
  exports: true
model:
  _target_: tabbench.models.tabm.TabM
  arch_type: tabm # tabm, tabm-mini, tabm-naive, tabm-packed or vanilla
  k: 32 # members
  share_training_batches: true # false gives each member its own shuffle
  backbone:
    n_blocks: 2
    d_block: 128
    dropout: 0.1
    activation: relu # relu, gelu, selu or silu
  num_embeddings: # null for none
    type: PiecewiseLinearEmbeddings # or PLREmbeddings
    d_embedding: 16
    # PiecewiseLinearEmbeddings
    n_bins: 48
    tree_kwargs: null # bins from a tree, as in {min_samples_leaf: 64}; null takes quantiles
    version: B # A, or B: beside a linear embedding, and without activation
    activation: false
    # PLREmbeddings
    n_frequencies: 48
    frequency_scale: 0.05
    lite: false # one linear layer for all columns

trainer:
  lr: 2.0e-3
  weight_decay: 3.0e-4
  clip_norm: 1.0

preprocess:
  scaling: quantile
  max_categories: 100
