model:
  n_estimators: {type: int, low: 256, high: 1024, step: 128}
  depth: {type: int, low: 3, high: 7}
  selected_variables: {type: choice, values: [0.5, 0.8, 1.0]}
  data_subset_fraction: {type: choice, values: [0.8, 1.0]}
  dropout: {type: choice, values: [0.0, 0.25, 0.5]}
  focal_loss: {type: choice, values: [false, true]}
  loss_temperature: {type: choice, values: [0.0, 0.25]}
  column_lr_factor: {type: log, low: 0.2, high: 5.0}
  threshold_lr_factor: {type: log, low: 0.2, high: 5.0}
  weight_lr_factor: {type: log, low: 0.1, high: 2.5}
  cosine_steps: {type: choice, values: [null, 100, 1000]}
trainer:
  lr: {type: log, low: 2.0e-3, high: 5.0e-2}
