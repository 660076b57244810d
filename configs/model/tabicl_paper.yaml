# @package _global_
# TabICL v2 with its makers' settings: 8 passes over up to 100,000 rows.
defaults:
  - tabicl
  - _self_

model:
  n_estimators: 8
  max_rows: null
