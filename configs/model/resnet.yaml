# @package _global_
# MLP with residual blocks and normalisation.
defaults:
  - _averaged
  - _self_
  - override /space: resnet

about:
  family: mlp
  cost: seconds
  fast: true
  exports: true

model:
  _target_: tabbench.models.resnet.ResNet
  d: 192
  d_hidden_factor: 2.0
  n_layers: 2
  activation: relu # relu, gelu, reglu or geglu
  normalization: batchnorm # batchnorm or layernorm
  hidden_dropout: 0.3
  residual_dropout: 0.0

trainer:
  lr: 1.0e-3
  weight_decay: 1.0e-5

preprocess:
  encoding: onehot
  max_categories: 100
