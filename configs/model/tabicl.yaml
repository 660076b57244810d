# @package _global_
# TabICL v2, a pretrained transformer, with a context sized for a laptop.
defaults:
  - _pretrained
  - _self_
  - override /space: tabicl

about:
  family: pretrained
  cost: minutes
  requires: tabicl

model:
  _target_: tabbench.models.tabicl.TabICL
  version: v2 # v1.1 and v1 only classify
  max_rows: 6000 # of the context; null is the model's own limit
  norm_methods: [none, power] # the passes take turns: none, power, quantile, quantile_rtdl, robust
  outlier_threshold: 4.0 # standard deviations beyond which values are clipped softly
  softmax_temperature: 0.9 # classification only
