# @package _global_
# ModernNCA: soft nearest neighbours in a learned space, 64 wide.
defaults:
  - _self_
  - override /space: modernnca

about:
  revision: 2
  family: neighbours
  keeps_rows: true
  cost: minutes
  size_keys: [model.sample_rate, model.num_embeddings.d_embedding]
model:
  _target_: tabbench.models.modernnca.ModernNCA
  d_embedding: 64 # the width of the space
  n_blocks: 0
  d_block: 512
  dropout: 0.1 # inside blocks
  temperature: 1.0
  sample_rate: 0.2 # the share of training rows that a step compares its batch with
  max_candidates: null # a limit on that sample, for very long tables
  k: null # predict from this many nearest rows; null uses all
  num_embeddings: # or null
    type: PLREmbeddings
    n_frequencies: 32
    frequency_scale: 0.0443
    d_embedding: 16
    lite: true

trainer:
  lr: 1.0e-2
  weight_decay: 2.0e-4
  batch_size: auto # here up to 1024
  patience: 10

preprocess:
  overshoot: 0.1
  encoding: onehot
  max_categories: 100
