# @package _global_
# What the pretrained models share. They scale columns and fill missing values themselves.
about:
  extra: foundation
  early_stopping: false
  keeps_rows: true
  trainer_keys: []
  files: [base_path]
  size_keys: [model.max_rows]

model:
  base_path: null # a checkpoint or its folder; null looks in the cache, then on Hugging Face
  n_estimators: auto # passes over the context; auto is 4096 / training rows, from 1 to 8

preprocess:
  scaling: none
  imputation: none
