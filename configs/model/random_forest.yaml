# @package _global_
# Random forest.
defaults:
  - _estimator
  - _self_
  - override /space: random_forest

about:
  revision: 2
  family: trees
  cost: seconds
  trainer_keys: [time_limit]
  size_keys: [model.n_estimators, model.max_depth]
  exports: true

model:
  _target_: tabbench.models.classical.RandomForest
  n_estimators: 300
  max_depth: null
  max_features: auto # a third of the columns for regression, else their square root
  min_samples_leaf: 2
  bootstrap: true
  prior_votes: 0.5 # added to the trees' votes, and shared as the classes are; 0 is none

preprocess:
  scaling: none
  imputation: none
  encoding: target
  onehot_up_to: 8
  max_categories: 1000
