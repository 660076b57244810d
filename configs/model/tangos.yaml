# @package _global_
# TANGOS: an MLP whose hidden units are pushed to read few inputs, and different ones.
defaults:
  - _averaged
  - _self_
  - override /space: tangos

about:
  family: mlp
  cost: a minute
  size_keys: [trainer.batch_size, model.d_layers]
  exports: true
model:
  _target_: tabbench.models.tangos.Tangos
  d_layers: [128, 128] # null: two layers, one unit wider than the input
  dropout: 0.1
  lambda1: 1.0 # specialisation
  lambda2: 0.01 # orthogonalisation
  subsample: 50 # pairs of units drawn in each step; 0 takes all
  warmup_epochs: 0 # first epochs without the penalties

trainer:
  lr: 1.0e-3
  weight_decay: 2.0e-4

preprocess:
  encoding: target # the penalties' cost grows with the number of inputs
