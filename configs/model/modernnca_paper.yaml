# @package _global_
# ModernNCA with its authors' settings, 128 wide.
defaults:
  - modernnca
  - _as_published
  - _self_

model:
  d_embedding: 128
  sample_rate: 0.5
  num_embeddings:
    n_frequencies: 77
    d_embedding: 34

trainer:
  batch_size: 1024
  patience: 20
