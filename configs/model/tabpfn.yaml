# @package _global_
# TabPFN v2, a pretrained transformer, with a context sized for a laptop.
defaults:
  - _pretrained
  - _self_
  - override /space: tabpfn

about:
  family: pretrained
  cost: minutes
  requires: tabpfn
  revision: 2

model:
  _target_: tabbench.models.tabpfn.TabPFN
  version: v2 # v2.5, v2.6, v3 and v3.5 are licensed for non-commercial use only
  max_rows: 1500 # of the context; null is the version's own limit
  softmax_temperature: auto # the checkpoint's own
  average_before_softmax: false
