# @package _global_
# TabR: a network that attends to its nearest training rows, 64 wide.
defaults:
  - _self_
  - override /space: tabr

about:
  family: neighbours
  keeps_rows: true
  cost: minutes
  size_keys: [trainer.batch_size, model.num_embeddings.d_embedding]
model:
  _target_: tabbench.models.tabr.TabR
  d_main: 64
  d_multiplier: 2.0
  context_size: 32
  context_dropout: 0.3892
  freeze_context_after: null # epochs until training rows keep their neighbours; null is never
  encoder_n_blocks: 0
  predictor_n_blocks: 1
  normalization: LayerNorm # LayerNorm or BatchNorm1d
  mixer_normalization: auto # whether to normalise before the key; auto if the encoder has blocks
  activation: ReLU # ReLU, GELU, SiLU, SELU, LeakyReLU or Tanh
  dropout0: 0.3885 # on hidden layers
  dropout1: 0.0 # on a block's output; `dropout0` ties the two
  num_embeddings: # or null
    type: PLREmbeddings
    n_frequencies: 32
    frequency_scale: 0.0443
    d_embedding: 16
    lite: true

trainer:
  lr: 3.0e-3
  weight_decay: 1.226e-6
  batch_size: auto # here up to 1024
  patience: 8

preprocess:
  scaling: quantile
  encoding: onehot
  max_categories: 100
