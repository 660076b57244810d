# @package _global_
# DCN V2: a deep and cross network.
defaults:
  - _averaged
  - _self_
  - override /space: dcn2

about:
  family: mlp
  cost: seconds
  size_keys: [model.d, model.d_embedding]
  exports: true

model:
  _target_: tabbench.models.dcn2.DCNv2
  d: 256
  n_cross_layers: 3
  n_hidden_layers: 2
  cross_dropout: 0.1
  hidden_dropout: 0.1
  stacked: false # whether the hidden layers follow the cross layers, or run beside them
  d_embedding: 16

trainer:
  lr: 1.0e-3
  weight_decay: 2.0e-4

preprocess:
  scaling: quantile # the cross layers are a polynomial, which explodes on outliers
