# @package _global_
# TabPFN v2 with its makers' settings: 8 passes over up to 10,000 rows.
defaults:
  - tabpfn
  - _self_

model:
  n_estimators: 8
  max_rows: null
