# @package _global_
# For the `_paper` configs: none of our own additions to training.
about:
  revision: 1

trainer:
  average_epochs: null
  min_gain: 0.0

preprocess:
  overshoot: null
