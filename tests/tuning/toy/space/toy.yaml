model:
  x: {type: uniform, low: 0, high: 1}
