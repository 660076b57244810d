# Training, validation, then test in the order of split.column. split.folds moves the cut along.
defaults:
  - auto
  - _self_

kind: time
