# @package _global_
# GRANDE: an ensemble of hard decision trees, trained together by gradient descent.
defaults:
  - _averaged
  - _self_
  - override /space: grande

about:
  family: neural_trees
  cost: a minute
  size_keys: [trainer.batch_size, model.n_estimators]
model:
  _target_: tabbench.models.grande.GRANDE
  n_estimators: 256
  depth: 5
  selected_variables: 0.8 # a tree's columns: a share, held between 10 and 50 columns, or a count
  data_subset_fraction: 1.0 # a tree's share of the training rows
  dropout: 0.25 # of trees, for each row
  from_logits: true # mix the trees' logits; false mixes their probabilities
  class_weights: false # weight the classes equally, at the cost of calibration
  focal_loss: false
  loss_temperature: 0.0 # above 0, rows with a large loss weigh more
  column_lr_factor: 1.0 # these four multiply trainer.lr
  threshold_lr_factor: 1.0
  value_lr_factor: 1.0
  weight_lr_factor: 0.5
  cosine_steps: null # first period of a cosine schedule with restarts
  batch_size: 256 # the largest that trainer.batch_size=auto picks, and the size of predictions

trainer:
  lr: 0.02

preprocess:
  scaling: quantile
  encoding: target
  onehot_up_to: 4
