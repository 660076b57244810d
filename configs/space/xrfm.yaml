model:
  bandwidth: {type: log, low: 0.5, high: 200.0}
  exponent: {type: uniform, low: 0.7, high: 1.4}
  diag: {type: choice, values: [true, false]}
  reg: {type: log, low: 1.0e-6, high: 10.0}
