# @package _global_
# What the scikit-learn baselines share.
about:
  gpu: false
  fast: true
  early_stopping: false
  trainer_keys: []
  size_keys: []

preprocess:
  encoding: onehot
  max_categories: 100
