# Every setting and its default. The files in the folders beside this one override parts of it.
defaults:
  - _self_
  - space: null # before `model`, so that a model's file can choose its own
  - model: null
  - dataset: null
  - split: auto
  - suite: null
  - protocol: null
  - cluster: local

model: {} # `_target_` names the class; the other keys are its arguments

about:
  revision: 1 # raised when a change to the model's code alters its results
  tasks: [binary, multiclass, regression]
  requires: null # a package that may be missing
  extra: null # the extra of tabbench that installs it
  gpu: true # whether the model can use one
  fast: false # whether `model=fast` includes it
  family: null # in lists: baseline, trees, mlp, attention, neural_trees, neighbours or pretrained
  cost: null # roughly, of a run on Adult with one core: seconds, a minute or minutes
  try_first: false # whether lists recommend it to start with
  early_stopping: true # false if validation rows teach it nothing: a bag then refits it once
  keeps_rows: false # whether its saved model holds training rows
  exports: false # whether `export` is known to take it; if not, `race exportable=true` tries it
  trainer_keys: null # the `trainer` keys that it reads; null is all
  neutral: {} # arguments added after a release, with the value that changes nothing
  files: [] # arguments that name a file or folder, whose content then counts in place of its path
  size_keys: [trainer.batch_size] # what to lower when a table is too large for the model

trainer:
  lr: 1.0e-3
  weight_decay: 0.0
  batch_size: auto # 16 to 256: the largest power of two that gives 16 steps an epoch
  max_epochs: 200
  patience: 16 # epochs without a better validation score; null never stops early
  stop_on: metric # the score that early stopping watches; loss is log loss or squared error
  min_gain: 0.0 # the share by which the error must fall to renew the patience
  average_epochs: null # validate and keep a running average of the weights over so many epochs
  muon_lr: null # train the hidden matrices with Muon at this rate, and only the rest with AdamW
  clip_norm: null # largest gradient norm
  time_limit: null # seconds for a fit, which then keeps its best epoch
  precision: float32 # float32, tf32 (CUDA's faster matrix products) or bfloat16 (autocast)
  cuda_graph: false # on CUDA, replay the training step as one captured graph
  eval_batch_size: null # rows predicted at once; null is the model's own, auto all that fit a GPU

preprocess:
  scaling: standard # standard, quantile, robust, minmax, power or none
  overshoot: null # the share of its training range by which a number may lie outside it
  time_overshoot: null # the same for a date; null takes `overshoot`
  imputation: mean # mean, median or none
  encoding: index # index, ordinal, onehot or target
  onehot_up_to: 0 # columns with at most this many categories are one-hot regardless
  statistics_above: null # columns with more categories become their counts and target means
  max_categories: 1000 # per column; rarer ones count as one
  min_frequency: 1 # categories with fewer training rows count as rare
  gap_is_category: true # false counts a missing value in a categorical column as rare
  target: none # log trains on log(1 + y), and predicts in the target's units
  trend: false # on a time split, learn what a straight line over time leaves of the target
  generate: false # add arithmetic on pairs of columns, and statistics of categories and their crosses
  text: ngrams # for free text: ngrams, or a sentence model on Hugging Face or in a folder
  text_dimensions: 48 # the most numbers that a text is reduced to, beside its length

dataset:
  name: null # on the leaderboard; by default the source's own
  task: null # binary, multiclass or regression; by default inferred

suite:
  datasets: []

bag:
  folds: 0 # inner folds over the training and validation rows, a fit for each; 0 is one holdout
  repeats: 1
  members: null # fit only so many of the folds, so that a long table needs few fits
  max_rows: null # each fit learns from a sample of so many rows; on a time split, the latest

refit: false # once the length of training is known, fit again on training and validation rows

loss: null # poisson, gamma, tweedie or quantile; null is squared error or log loss
loss_power: 1.5 # of tweedie: between 1, which is poisson, and 2, which is gamma
quantile: 0.5 # the share of the targets that should lie below the prediction
monotone: null # columns with which the prediction only rises or falls, as in {age: 1, price: -1}

metric: null # roc_auc for binary, log_loss for multiclass, rmse or the loss for regression
class_weight: null # for training: balanced, or a weight by class, as in {spam: 5, ham: 1}

decision:
  threshold: null # a probability, or auto for the best on held-out rows; null goes by the metric
  calibrate: false # rescale the probabilities on held-out rows
  calibrate_if_poor: true # do so anyway if their log loss there is worse than a constant's

tune:
  trials: 0 # in all, earlier ones included; 0 is no tuning, null as many as the time allows
  time_limit: null # seconds for all trials of one model on one fold
  sampler: tpe # tpe or random
  prune: true # stop a trial once its learning curve shows that it will not win
  ensemble: false # blend the trials, in place of taking the best one
  regimes: false # make a default, a tuned and a tuned + ensembled run from the one study
  seed: 0 # of the search and its fits; `seed` only refits the winner

space: {} # the range of each searched setting; a model's file chooses its own

seed: 0
seeds: 1
device: auto # auto, cpu, cuda, cuda:N or mps
threads: null # by default the cores allocated to the process
jobs: 1
results_dir: results
name: null # the leaderboard label
save_model: null # on, except in sweeps over several datasets
force: false # redo finished runs
track: null # also send settings, curves and scores to tensorboard or mlflow

hydra:
  output_subdir: null
  job:
    name: tabbench
