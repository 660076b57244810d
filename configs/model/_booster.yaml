# @package _global_
# What the boosters share. They take missing values and categories as they are.
about:
  gpu: ${model.gpu}
  neutral: {gpu: false}
  trainer_keys: [patience, stop_on, min_gain, time_limit]

trainer:
  patience: 100
  stop_on: loss # ROC AUC can peak in the first rounds, when the probabilities are still useless

preprocess:
  scaling: none
  imputation: none
