# @package _global_
# What the boosters share. They take missing values and categories as they are.
about:
  gpu: ${model.gpu}
  neutral: {gpu: false}
  trainer_keys: [patience, min_gain, time_limit]

trainer:
  patience: 100

preprocess:
  scaling: none
  imputation: none
