# What `tabbench race` tries on a long table. The sizes are for 100,000 rows.
# bench/quality/long_portfolio.py learnt the `places`, which are the order of the entries.
# `cost` is the time of a round beside the first entry's. An epoch counts as 25 rounds.
- name: lightgbm
  model: lightgbm
  places: {quiet: 1, noisy: 1}
  share: 0.35
  settings: &lightgbm
    <<: &booster {model.n_estimators: 20000, trainer.patience: 30, trainer.min_gain: 0.0005, preprocess.statistics_above: 60}
    model.learning_rate: 0.1
    model.num_leaves: 80
    model.colsample_bytree: 1.0
    model.subsample_freq: 0
- name: mlp
  model: mlp
  places: {quiet: 2, noisy: 3}
  cost: 4
  share: 0.35
  settings:
    <<: &network {trainer.patience: 4, trainer.min_gain: 0.001, trainer.stop_on: loss, trainer.batch_size: 512, trainer.average_epochs: 1, trainer.muon_lr: 0.02, preprocess.statistics_above: 60, preprocess.scaling: quantile}
    model.d_layers: [128, 128, 128]
    model.dropout: 0.0
    trainer.lr: 0.003
- name: lightgbm_deep
  model: lightgbm
  places: {quiet: 4, noisy: 5}
  cost: 1.8
  share: 0.25
  settings: {<<: *lightgbm, model.learning_rate: 0.05, model.num_leaves: 255, model.colsample_bytree: 0.7, model.min_child_samples: 5, model.max_bin: 1023, preprocess.statistics_above: 1000}
- name: extra_trees
  model: extra_trees
  places: {quiet: 3, noisy: 6}
  cost: 4
  share: 0.1
  settings: {model.n_estimators: 50, model.min_samples_split: 4, model.max_leaf_nodes: 20000}
- name: lightgbm_shallow
  model: lightgbm
  places: {quiet: 5, noisy: 7}
  cost: 0.8
  share: 0.2
  settings: {<<: *lightgbm, trainer.patience: 60, model.learning_rate: 0.05, model.num_leaves: 16, model.colsample_bytree: 0.4, model.min_child_samples: 50, model.reg_lambda: 10.0}
- name: xgboost
  model: xgboost
  places: {quiet: 6, noisy: 4}
  share: 0.2
  settings: {<<: *booster, model.learning_rate: 0.07, model.max_depth: 6, model.colsample_bytree: 0.6, model.max_cat_to_onehot: 64}
- name: catboost
  model: catboost
  places: {quiet: 7, noisy: 9}
  cost: 1.8
  share: 0.2
  settings: {<<: *booster, model.learning_rate: 0.1, model.one_hot_max_size: 64}
- name: mlp_plr
  model: mlp_plr
  places: {quiet: 8, noisy: 2}
  cost: 6
  share: 0.2
  settings:
    <<: *network
    trainer.patience: 2
    model.d_layers: [128, 128]
    model.dropout: 0.1
    trainer.lr: 0.005
    model.num_embeddings: {d_embedding: 6, n_frequencies: 12, frequency_scale: 0.3}
- name: lightgbm_random
  model: lightgbm
  places: {quiet: 9, noisy: 8}
  share: 0.2
  settings: {<<: *lightgbm, trainer.patience: 60, model.learning_rate: 0.05, model.num_leaves: 48, model.colsample_bytree: 0.6, model.extra_trees: true, preprocess.statistics_above: 10}
