# @package _global_
# k nearest neighbours.
defaults:
  - _estimator
  - _self_
  - override /space: knn

about:
  revision: 3
  family: neighbours
  keeps_rows: true
  cost: seconds

model:
  _target_: tabbench.models.classical.KNearest
  n_neighbors: 20
  weights: distance # distance or uniform
  p: 2
  prior_votes: 0.5 # added to the neighbours' votes, and shared as the classes are; 0 is none

preprocess:
  overshoot: 0.1
