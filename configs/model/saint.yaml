# @package _global_
# SAINT: attention between columns and between rows, 16 wide or less.
defaults:
  - _averaged_briefly
  - _self_
  - override /space: saint

about:
  family: attention
  keeps_rows: true
  cost: a minute
  size_keys: [model.dim, model.depth]

model:
  _target_: tabbench.models.saint.SAINT
  dim: auto # 16, or 8 above 32 columns
  depth: 1
  heads: 4
  ff_dropout: 0.8
  attentiontype: colrow # colrow, col or row

trainer:
  lr: 1.0e-3
  weight_decay: 0.01
