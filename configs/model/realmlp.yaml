# @package _global_
# RealMLP with an eighth of its authors' epochs, in smaller batches on small tables.
defaults:
  - _self_
  - override /space: realmlp

about:
  revision: 2
  family: mlp
  cost: a minute
  try_first: true
  exports: true

model:
  _target_: tabbench.models.realmlp.RealMLP
  hidden_sizes: [256, 256, 256]
  act: auto # relu, selu or mish; auto is selu for classification and mish for regression
  num_emb_type: pbld # pbld, pl, plr or none
  plr_sigma: 0.1
  add_front_scale: true
  p_drop: 0.15
  ls_eps: 0.0 # label smoothing, which suits accuracy

trainer:
  lr: auto # 0.04 for classification, 0.2 for regression
  weight_decay: 0.02
  max_epochs: 32 # the schedules stretch over this many
  patience: null

preprocess:
  scaling: robust # the network scales again, one-hot columns too, and clips softly
  onehot_up_to: 8
  gap_is_category: false
