# @package _global_
# Ridge or logistic regression.
defaults:
  - _estimator
  - _self_
  - override /space: linear

about:
  revision: 3
  family: baseline
  cost: seconds
  try_first: true
  exports: true

model:
  _target_: tabbench.models.classical.Linear
  alpha: 1.0 # the weight of the L2 penalty
  max_iter: 1000

preprocess:
  overshoot: 0.5 # wider than the networks', since a line extrapolates well
  time_overshoot: 10.0 # so that a trend goes on
