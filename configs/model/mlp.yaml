# @package _global_
# Multilayer perceptron.
defaults:
  - _averaged
  - _self_
  - override /space: mlp

about:
  family: mlp
  cost: seconds
  fast: true
  size_keys: [model.d_layers]
  exports: true

model:
  _target_: tabbench.models.mlp.MLP
  d_layers: [384, 384]
  dropout: 0.1

trainer:
  lr: 1.0e-3
  weight_decay: 1.0e-5

preprocess:
  encoding: onehot
  max_categories: 100
