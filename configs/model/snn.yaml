# @package _global_
# Self-normalising network.
defaults:
  - _averaged
  - _self_
  - override /space: snn

about:
  family: mlp
  cost: seconds
  exports: true

model:
  _target_: tabbench.models.snn.SNN
  d_layers: [384, 384]
  dropout: 0.0 # alpha dropout; even a little blurs a regression
  d_embedding: 16

trainer:
  lr: 1.0e-3
  weight_decay: 2.0e-4
