# @package _global_
# FT-Transformer, 64 wide.
defaults:
  - _averaged_briefly
  - _self_
  - override /space: ftt

about:
  family: attention
  cost: minutes
  size_keys: [trainer.batch_size, model.d_token, model.kv_compression]
  exports: true
model:
  _target_: tabbench.models.ftt.Transformer
  d_token: 64
  n_layers: 3
  n_heads: 8
  d_ffn_factor: 1.3333333333333333
  attention_dropout: 0.2
  ffn_dropout: 0.1
  residual_dropout: 0.0
  activation: reglu # relu, gelu, reglu or geglu
  prenormalization: true
  token_bias: true
  initialization: kaiming # kaiming or xavier
  kv_compression: auto # the share of tokens left as keys and values; auto is 16 of over 128
  kv_compression_sharing: null # layerwise, key-value or headwise

trainer:
  lr: 1.0e-3
  weight_decay: 1.0e-5

preprocess:
  scaling: quantile
