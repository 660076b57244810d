# @package _global_
# ProtoGate: nearest neighbours on columns chosen per row, for wide tables with few rows.
defaults:
  - _self_
  - override /space: protogate

about:
  revision: 2
  family: neighbours
  keeps_rows: true
  cost: minutes
  tasks: [binary, multiclass]

model:
  _target_: tabbench.models.protogate.ProtoGate
  hidden_layer_list: [200]
  dropout: 0.0
  a: 1.0 # the gates' slope
  sigma: 0.5 # their noise in training
  pred_k: 3 # the rows that vote
  sorting_tau: 16.0
  pred_coef: 1.0
  l1_coef: 2.0e-4 # global sparsity: on the first layer's weights
  lam: 1.0e-3 # local sparsity: on a row's open gates
  n_prototypes: null # a limit on the training rows kept
  n_components: null # a limit on a row's open gates
  exclude_self: true # false lets a training row vote for itself, as the authors' code does

trainer:
  lr: 0.1 # plain SGD
  weight_decay: 1.0e-4
  batch_size: 64
  clip_norm: 2.5

preprocess:
  overshoot: 0.1
  encoding: onehot
  max_categories: 100
