# @package _global_
# NODE: an ensemble of soft oblivious trees.
defaults:
  - _self_
  - override /space: node

about:
  family: neural_trees
  cost: a minute
  size_keys: [model.layer_dim, model.depth]
model:
  _target_: tabbench.models.node.Node
  num_layers: 1
  layer_dim: 256 # trees in each layer
  depth: 6
  tree_dim: null # a tree's outputs; null is one more than the task needs, for later layers to read
  choice_function: entmax15 # entmax15 or sparsemax
  bin_function: entmoid15 # entmoid15 or sparsemoid
  averaged_epochs: 5 # the weights that are validated and kept are the mean over so many epochs

trainer:
  lr: 0.05
  patience: 16

preprocess:
  scaling: quantile
  encoding: target
