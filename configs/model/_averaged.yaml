# @package _global_
# What most networks share: averaged weights learn smoothly, so a short patience is enough.
about:
  revision: 2

trainer:
  average_epochs: 2
  patience: 8
  min_gain: 0.002

preprocess:
  overshoot: 0.1
