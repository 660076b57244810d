# @package _global_
# k nearest neighbours.
defaults:
  - _estimator
  - _self_
  - override /space: knn

about:
  revision: 2
  family: neighbours
  cost: seconds

model:
  _target_: tabbench.models.classical.KNearest
  n_neighbors: 20
  weights: distance # distance or uniform
  p: 2

preprocess:
  overshoot: 0.1
