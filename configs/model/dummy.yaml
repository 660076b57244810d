# @package _global_
# The training mean or class frequencies.
defaults:
  - _estimator
  - _self_
  - override /space: dummy

about:
  family: baseline
  cost: seconds
  exports: true

model:
  _target_: tabbench.models.classical.Dummy
