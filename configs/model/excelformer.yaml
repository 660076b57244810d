# @package _global_
# ExcelFormer, 32 wide.
defaults:
  - _self_
  - override /space: excelformer

about:
  family: attention
  cost: minutes
  size_keys: [trainer.batch_size, model.n_heads]
model:
  _target_: tabbench.models.excelformer.ExcelFormer
  d_token: 32
  n_blocks: 3
  n_heads: 4
  attention_dropout: 0.3
  ffn_dropout: 0.0
  residual_dropout: 0.0
  prenormalization: true
  init_scale: 0.01 # shrinks the first weights of attention and of the gated layers
  token_bias: true
  mixup: none # none, feat_mix, hidden_mix or naive_mix
  beta: 0.5 # mixing ratios are drawn from Beta(beta, beta)
  warmup_epochs: 2
  cosine_decay: true # of the learning rate, to 0 at trainer.max_epochs

trainer:
  lr: 3.0e-3
  max_epochs: 30

preprocess:
  scaling: quantile
  encoding: target
