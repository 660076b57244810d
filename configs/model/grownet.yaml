# @package _global_
# GrowNet: gradient boosting with small networks. To `trainer`, an epoch is one stage.
defaults:
  - _self_
  - override /space: grownet

about:
  revision: 2
  family: neural_trees
  cost: seconds

model:
  _target_: tabbench.models.grownet.GrowNet
  num_nets: 40 # the most stages
  layers_per_net: 2
  layer_dims: 64 # one width, or a list with one for each layer
  dropout: 0.0
  boost_rate: 0.2 # where the learned rates start; at 1, each untrained learner adds much noise
  shared_boost_rate: false # one rate for all stages
  epochs_per_stage: 1 # passes that fit the new learner alone
  correct_epoch: 1 # passes that then train the whole ensemble
  lr_scaler: 3.0 # their learning rate is this many times lower
  halving_period: 15 # stages between halvings of learning rate and weight decay
  d_embedding: 8 # per categorical column, with preprocess.encoding=index

trainer:
  lr: 5.0e-3
  patience: 10

preprocess:
  overshoot: 0.1
  encoding: onehot
  max_categories: 100
