# What portfolio.py chooses among. Rounds and epochs are capped, so that long tables stay affordable.
shared:
  - &rounds {model.n_estimators: 600, trainer.patience: 50, trainer.min_gain: 0.001}
  - &long {model.n_estimators: 3000, trainer.patience: 120, trainer.min_gain: 0.001} # for tables with little noise
  - &epochs {trainer.max_epochs: 50, trainer.patience: 6, trainer.min_gain: 0.003}
candidates:
  linear: {model: linear, settings: {model.max_iter: 200}}
  linear_quantile: {model: linear, settings: {model.alpha: 10.0, preprocess.scaling: quantile}}
  knn: {model: knn, settings: {model.n_neighbors: 15, model.p: 1}}
  lightgbm: {model: lightgbm, settings: {<<: *rounds, model.learning_rate: 0.08, model.colsample_bytree: 0.6}}
  lightgbm_random:
    model: lightgbm
    settings: {<<: *rounds, model.extra_trees: true, model.num_leaves: 12, model.learning_rate: 0.1, model.min_child_samples: 5}
  lightgbm_random_deep:
    model: lightgbm
    settings: {<<: *rounds, model.extra_trees: true, model.num_leaves: 64, model.learning_rate: 0.07, model.min_child_samples: 3, model.colsample_bytree: 0.6, model.reg_lambda: 1.0, preprocess.encoding: onehot, preprocess.max_categories: 30}
  lightgbm_shallow:
    model: lightgbm
    settings: {<<: *rounds, model.num_leaves: 6, model.learning_rate: 0.1, model.min_child_samples: 5, model.colsample_bytree: 0.4, model.subsample: 0.8, model.reg_lambda: 1.0, model.min_data_per_group: 20}
  lightgbm_deep:
    model: lightgbm
    settings: {<<: *rounds, model.n_estimators: 300, model.num_leaves: 127, model.learning_rate: 0.08, model.min_child_samples: 4, model.colsample_bytree: 0.5, model.subsample: 0.8, model.reg_lambda: 1.0, model.max_bin: 127}
  lightgbm_generated:
    model: lightgbm
    settings: {<<: *rounds, preprocess.generate: true, model.num_leaves: 16, model.learning_rate: 0.08, model.colsample_bytree: 0.4, model.max_bin: 127, model.reg_lambda: 1.0}
  xgboost:
    model: xgboost
    settings: {<<: *rounds, model.learning_rate: 0.1, model.colsample_bytree: 0.5, model.max_cat_to_onehot: 32}
  lightgbm_random_long:
    model: lightgbm
    settings: {<<: *long, model.extra_trees: true, model.num_leaves: 24, model.learning_rate: 0.1, model.min_child_samples: 10, model.colsample_bytree: 1.0, model.max_bin: 127}
  catboost_long: {model: catboost, settings: {<<: *long, model.learning_rate: 0.1, model.max_ctr_complexity: 1}}
  catboost_shallow:
    model: catboost
    settings: {<<: *rounds, model.depth: 4, model.learning_rate: 0.12, model.max_ctr_complexity: 1}
  catboost: {model: catboost, settings: {<<: *rounds, model.learning_rate: 0.1, model.rsm: 0.5}}
  random_forest: {model: random_forest, settings: {model.n_estimators: 60, model.min_samples_leaf: 1}}
  random_forest_smooth: {model: random_forest, settings: {model.n_estimators: 60, model.min_samples_leaf: 8}}
  extra_trees: {model: extra_trees, settings: {model.n_estimators: 80, model.min_samples_split: 2, model.max_features: 0.7}}
  extra_trees_smooth: {model: extra_trees, settings: {model.n_estimators: 80, model.min_samples_split: 12, model.max_features: 0.4}}
  mlp: {model: mlp, settings: {<<: *epochs, model.d_layers: [128, 128], trainer.lr: 0.003}}
  mlp_muon:
    model: mlp
    settings: {<<: *epochs, model.d_layers: [64, 64, 64], trainer.lr: 0.003, trainer.muon_lr: 0.02, preprocess.scaling: quantile}
  mlp_plr:
    model: mlp_plr
    settings: {<<: *epochs, model.d_layers: [128, 128], trainer.lr: 0.003, model.num_embeddings.d_embedding: 8, model.num_embeddings.n_frequencies: 12}
  mlp_plr_muon:
    model: mlp_plr
    settings: {<<: *epochs, model.d_layers: [64, 64], model.dropout: 0.1, trainer.lr: 0.005, trainer.muon_lr: 0.02, model.num_embeddings.d_embedding: 6, model.num_embeddings.n_frequencies: 12, model.num_embeddings.frequency_scale: 0.3}
  tabm:
    model: tabm
    settings: {<<: *epochs, model.k: 8, model.backbone.d_block: 64, model.num_embeddings.d_embedding: 8, model.num_embeddings.n_bins: 16, trainer.lr: 0.006}
  realmlp: {model: realmlp, settings: {model.hidden_sizes: [128, 128, 128], trainer.max_epochs: 20}}
  modernnca:
    model: modernnca
    settings: {trainer.max_epochs: 30, trainer.patience: 5, trainer.min_gain: 0.003, model.max_candidates: 1024, model.d_embedding: 32, model.num_embeddings.d_embedding: 8, model.num_embeddings.n_frequencies: 16}
  xrfm: {model: xrfm, settings: {model.max_leaf_size: 2048, trainer.max_epochs: 3, model.reg: 0.01}}
