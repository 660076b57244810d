# @package _global_
# NVIDIA's Kumo Tabular, a pretrained transformer, sized for a laptop.
defaults:
  - _pretrained
  - _self_
  - override /space: kumo

about:
  family: pretrained
  cost: minutes
  requires: sdm

model:
  _target_: tabbench.models.kumo.Kumo
  version: small # small, medium or large, which is its makers' default
  max_rows: 2000 # of the context; null is 100,000
  softmax_temperature: 1.0 # classification only
