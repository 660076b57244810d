# The pack searches the rest itself.
model:
  d_block: {type: choice, values: [32, 64, 128]}
  initial_gain: {type: uniform, low: 0.1, high: 1.0}
preprocess:
  scaling: {type: choice, values: [standard, quantile]}
