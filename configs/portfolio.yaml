# What `tabbench race` tries, in this order. `cost` is the CPU seconds of a fit on a typical table,
# and only its ratios count. bench/quality/portfolio.py learnt all but the pretrained models' place.
- name: linear
  model: linear
  settings: {model.max_iter: 200}
  cost: 0.03
- name: lightgbm_random
  model: lightgbm
  settings: {model.n_estimators: 600, trainer.patience: 50, trainer.min_gain: 0.001,
    model.extra_trees: true, model.num_leaves: 12, model.learning_rate: 0.1, model.min_child_samples: 5}
  cost: 0.11
- name: knn
  model: knn
  settings: {model.n_neighbors: 15, model.p: 1}
  cost: 0.05
- {name: tabicl, model: tabicl, weights: tabicl-KIND-v2-20260212.ckpt, cost: 5.0}
- {name: tabpfn, model: tabpfn, weights: tabpfn-v2-KIND*.ckpt, cost: 5.0}
- name: xgboost
  model: xgboost
  settings: {model.n_estimators: 600, trainer.patience: 50, trainer.min_gain: 0.001,
    model.learning_rate: 0.1, model.colsample_bytree: 0.5, model.max_cat_to_onehot: 32}
  cost: 0.17
- name: linear_quantile
  model: linear
  settings: {model.alpha: 10.0, preprocess.scaling: quantile}
  cost: 0.03
- name: lightgbm
  model: lightgbm
  settings: {model.n_estimators: 600, trainer.patience: 50, trainer.min_gain: 0.001,
    model.learning_rate: 0.08, model.colsample_bytree: 0.6}
  cost: 0.14
- name: catboost
  model: catboost
  settings: {model.n_estimators: 600, trainer.patience: 50, trainer.min_gain: 0.001,
    model.learning_rate: 0.1, model.rsm: 0.5}
  cost: 0.41
- name: lightgbm_generated
  model: lightgbm
  settings: {model.n_estimators: 600, trainer.patience: 50, trainer.min_gain: 0.001,
    preprocess.generate: true, model.num_leaves: 16, model.learning_rate: 0.08, model.colsample_bytree: 0.4,
    model.max_bin: 127, model.reg_lambda: 1.0}
  cost: 0.42
- name: lightgbm_random_long
  model: lightgbm
  settings: {model.n_estimators: 3000, trainer.patience: 120, trainer.min_gain: 0.001,
    model.extra_trees: true, model.num_leaves: 24, model.learning_rate: 0.1, model.min_child_samples: 10,
    model.colsample_bytree: 1.0, model.max_bin: 127}
  cost: 0.22
- name: extra_trees
  model: extra_trees
  settings: {model.n_estimators: 80, model.min_samples_split: 2, model.max_features: 0.7}
  cost: 0.43
- name: mlp_muon
  model: mlp
  settings:
    trainer.max_epochs: 50
    trainer.patience: 6
    trainer.min_gain: 0.003
    model.d_layers: [64, 64, 64]
    trainer.lr: 0.003
    trainer.muon_lr: 0.02
    preprocess.scaling: quantile
  cost: 0.56
- name: lightgbm_random_deep
  model: lightgbm
  settings: {model.n_estimators: 600, trainer.patience: 50, trainer.min_gain: 0.001,
    model.extra_trees: true, model.num_leaves: 64, model.learning_rate: 0.07, model.min_child_samples: 3,
    model.colsample_bytree: 0.6, model.reg_lambda: 1.0, preprocess.encoding: onehot,
    preprocess.max_categories: 30}
  cost: 0.18
- name: catboost_long
  model: catboost
  settings: {model.n_estimators: 3000, trainer.patience: 120, trainer.min_gain: 0.001,
    model.learning_rate: 0.1, model.max_ctr_complexity: 1}
  cost: 0.84
- name: xrfm
  model: xrfm
  settings: {model.max_leaf_size: 2048, trainer.max_epochs: 3, model.reg: 0.01}
  cost: 0.32
- name: lightgbm_deep
  model: lightgbm
  settings: {model.n_estimators: 300, trainer.patience: 50, trainer.min_gain: 0.001,
    model.num_leaves: 127, model.learning_rate: 0.08, model.min_child_samples: 4,
    model.colsample_bytree: 0.5, model.subsample: 0.8, model.reg_lambda: 1.0, model.max_bin: 127}
  cost: 0.23
- name: mlp
  model: mlp
  settings:
    trainer.max_epochs: 50
    trainer.patience: 6
    trainer.min_gain: 0.003
    model.d_layers: [128, 128]
    trainer.lr: 0.003
  cost: 0.39
- name: lightgbm_shallow
  model: lightgbm
  settings: {model.n_estimators: 600, trainer.patience: 50, trainer.min_gain: 0.001,
    model.num_leaves: 6, model.learning_rate: 0.1, model.min_child_samples: 5, model.colsample_bytree: 0.4,
    model.subsample: 0.8, model.reg_lambda: 1.0, model.min_data_per_group: 20}
  cost: 0.11
- name: mlp_plr
  model: mlp_plr
  settings:
    trainer.max_epochs: 50
    trainer.patience: 6
    trainer.min_gain: 0.003
    model.d_layers: [128, 128]
    trainer.lr: 0.003
    model.num_embeddings.d_embedding: 8
    model.num_embeddings.n_frequencies: 12
  cost: 0.7
- name: realmlp
  model: realmlp
  settings:
    model.hidden_sizes: [128, 128, 128]
    trainer.max_epochs: 20
  cost: 1.31
- name: mlp_plr_muon
  model: mlp_plr
  settings:
    trainer.max_epochs: 50
    trainer.patience: 6
    trainer.min_gain: 0.003
    model.d_layers: [64, 64]
    model.dropout: 0.1
    trainer.lr: 0.005
    trainer.muon_lr: 0.02
    model.num_embeddings.d_embedding: 6
    model.num_embeddings.n_frequencies: 12
    model.num_embeddings.frequency_scale: 0.3
  cost: 0.73
- name: catboost_shallow
  model: catboost
  settings: {model.n_estimators: 600, trainer.patience: 50, trainer.min_gain: 0.001,
    model.depth: 4, model.learning_rate: 0.12, model.max_ctr_complexity: 1}
  cost: 0.34
- name: random_forest_smooth
  model: random_forest
  settings: {model.n_estimators: 60, model.min_samples_leaf: 8}
  cost: 0.2
- name: modernnca
  model: modernnca
  settings: {trainer.max_epochs: 30, trainer.patience: 5, trainer.min_gain: 0.003,
    model.max_candidates: 1024, model.d_embedding: 32, model.num_embeddings.d_embedding: 8,
    model.num_embeddings.n_frequencies: 16}
  cost: 1.43
- name: tabm
  model: tabm
  settings: {trainer.max_epochs: 50, trainer.patience: 6, trainer.min_gain: 0.003,
    model.k: 8, model.backbone.d_block: 64, model.num_embeddings.d_embedding: 8, model.num_embeddings.n_bins: 16,
    trainer.lr: 0.006}
  cost: 1.96
- name: random_forest
  model: random_forest
  settings: {model.n_estimators: 60, model.min_samples_leaf: 1}
  cost: 0.25
- name: extra_trees_smooth
  model: extra_trees
  settings: {model.n_estimators: 80, model.min_samples_split: 12, model.max_features: 0.4}
  cost: 0.27
