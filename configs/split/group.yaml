# No value of split.column on two sides. A holdout, or cross-validation with split.folds.
defaults:
  - auto
  - _self_

kind: group
