# One stratified cut into training, validation and test rows.
defaults:
  - auto
  - _self_

kind: holdout
