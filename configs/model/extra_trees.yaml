# @package _global_
# Extremely randomised trees.
defaults:
  - _estimator
  - _self_
  - override /space: extra_trees

about:
  revision: 2
  family: trees
  cost: seconds
  fast: false # it would only repeat random_forest there
  trainer_keys: [time_limit]
  size_keys: [model.n_estimators, model.max_leaf_nodes]
  exports: true

model:
  _target_: tabbench.models.classical.ExtraTrees
  n_estimators: 300
  max_leaf_nodes: 15000
  max_features: 0.5 # a share of the columns; a whole number counts them
  min_samples_split: 8
  min_samples_leaf: 1
  bootstrap: false
  prior_votes: 0.5 # added to the trees' votes, and shared as the classes are; 0 is none

preprocess:
  scaling: none
  imputation: none
  encoding: target
  onehot_up_to: 8
  max_categories: 1000
