# @package _global_
# ExcelFormer with its authors' settings, 256 wide.
defaults:
  - excelformer
  - _self_

model:
  d_token: 256
  n_heads: 32
  attention_dropout: 0.3
  mixup: none
  warmup_epochs: 10

trainer:
  lr: 1.0e-4
  max_epochs: 500
  patience: 200
