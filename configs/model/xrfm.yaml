# @package _global_
# xRFM: kernel regressions that learn their distances, in a tree's leaves.
defaults:
  - _self_
  - override /space: xrfm

about:
  family: neighbours
  keeps_rows: true
  cost: a minute
  requires: xrfm
  extra: xrfm
  trainer_keys: [max_epochs, patience, stop_on, time_limit]
  size_keys: [model.max_leaf_size]

model:
  _target_: tabbench.models.xrfm.XRFM
  bandwidth: 10.0 # the kernel is exp(-(distance / bandwidth) ^ exponent)
  exponent: 1.0
  norm_p: 2.0 # of the distance, from `exponent` to 2; any but 2 is many times slower on a CPU
  diag: true # learn a scale for each column, and no mixture of them
  reg: 1.0e-3 # the ridge penalty
  max_leaf_size: 4096 # rows; time grows with its square, and its makers take 60,000
  split_temperature: 0.3 # how far a leaf's say reaches across a split; 0 is not at all

trainer:
  max_epochs: 6 # an epoch is one solve in every leaf
  patience: 2

preprocess:
  overshoot: 0.1
  encoding: onehot
  max_categories: 100
