# @package _global_
# MLP with a learned embedding of each numeric column.
defaults:
  - _averaged
  - _self_
  - override /space: mlp_plr

about:
  family: mlp
  cost: seconds
  fast: true
  size_keys: [model.num_embeddings.d_embedding, model.d_layers]
  exports: true

model:
  _target_: tabbench.models.mlp_plr.MLP_PLR
  d_layers: [384, 384]
  dropout: 0.2
  num_embeddings:
    type: PLREmbeddings # or PiecewiseLinearEmbeddings
    d_embedding: 24
    # PLREmbeddings
    n_frequencies: 48
    frequency_scale: 0.05
    lite: false # one linear layer for all columns
    # PiecewiseLinearEmbeddings
    n_bins: 48
    tree_kwargs: null # bins from a tree, as in {min_samples_leaf: 64}; null takes quantiles
    version: A # A, or B: beside a linear embedding, and without activation
    activation: false

trainer:
  lr: 1.0e-3
  weight_decay: 2.0e-4

preprocess:
  scaling: quantile
  encoding: onehot
  max_categories: 100
