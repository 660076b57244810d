# @package _global_
# T2G-Former: an FT-Transformer that attends along learned graphs, 32 wide.
defaults:
  - _averaged_briefly
  - _self_
  - override /space: t2gformer

about:
  family: attention
  cost: a minute
  size_keys: [trainer.batch_size, model.d_token, model.n_heads]

model:
  _target_: tabbench.models.t2gformer.T2GFormer
  d_token: 32
  n_layers: 3
  n_heads: 4
  d_ffn_factor: 1.3333333333333333
  attention_dropout: 0.2
  ffn_dropout: 0.1
  residual_dropout: 0.0
  activation: reglu # relu, gelu, reglu or geglu
  prenormalization: true
  token_bias: true
  initialization: kaiming # kaiming or xavier
  sym_weight: true # one map gives queries and keys
  sym_topology: false # whether edges between columns go both ways
  nsi: true # no token has an edge to itself
  col_lr: 1.0e-2 # the graphs' learning rate
  freeze_graph_after: null # epochs until the graphs stop learning; null is never

trainer:
  lr: 1.0e-3
  weight_decay: 1.0e-5

preprocess:
  scaling: quantile
