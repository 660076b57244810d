# @package _global_
# TabTransformer: attention between the categorical columns, 16 wide.
defaults:
  - _averaged_briefly
  - _self_
  - override /space: tabtransformer

about:
  family: attention
  cost: a minute
  size_keys: [trainer.batch_size, model.dim]

model:
  _target_: tabbench.models.tabtransformer.TabTransformer
  dim: 16
  depth: 2
  heads: 4 # each of size 16
  attn_dropout: 0.1
  ff_dropout: 0.3
  normalize_numerical: false # TALENT's LayerNorm across a row's numbers

trainer:
  lr: 1.0e-3
  weight_decay: 2.0e-4
