# @package _global_
# TabArena's protocol. With tune.trials, each model gets a row for each of three regimes.
bag:
  folds: 8

tune:
  sampler: random
  prune: false
  ensemble: true
  regimes: true
