model:
  n_d: {type: choice, values: [8, 16, 24, 32, 64]}
  n_a: {type: choice, values: [8, 16, 24, 32, 64]}
  n_steps: {type: int, low: 3, high: 10}
  gamma: {type: uniform, low: 1.0, high: 2.0}
  n_shared: {type: int, low: 1, high: 3}
  n_independent: {type: int, low: 1, high: 3}
  mask_type: {type: choice, values: [sparsemax, entmax]}
  lambda_sparse: {type: log, low: 1.0e-6, high: 1.0e-1, or_zero: true}
  momentum: {type: uniform, low: 0.01, high: 0.4}
trainer:
  lr: {type: log, low: 2.0e-3, high: 3.0e-2}
