# @package _global_
# AutoInt: self-attention between columns, read by a linear head.
defaults:
  - _averaged_briefly
  - _self_
  - override /space: autoint

about:
  family: attention
  cost: a minute
  size_keys: [trainer.batch_size, model.d_token]

model:
  _target_: tabbench.models.autoint.AutoInt
  d_token: 32
  n_layers: 3
  n_heads: 2
  attention_dropout: 0.1
  residual_dropout: 0.0
  initialization: kaiming # kaiming or xavier

trainer:
  lr: 1.0e-3
  weight_decay: 1.0e-5

preprocess:
  scaling: quantile
