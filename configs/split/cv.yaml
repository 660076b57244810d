# Stratified cross-validation, repeated `repeats` times.
defaults:
  - auto
  - _self_

kind: cv
folds: 5
