model:
  hidden_layer_list: {type: layers, min_depth: 1, max_depth: 4, low: 64, high: 512}
  pred_k: {type: int, low: 1, high: 5}
  l1_coef: {type: choice, values: [1.0e-4, 2.0e-4, 3.0e-4, 4.0e-4, 6.0e-4]}
trainer:
  lr: {type: choice, values: [0.05, 0.075, 0.1]}
  weight_decay: {type: log, low: 1.0e-6, high: 1.0e-3, or_zero: true}
