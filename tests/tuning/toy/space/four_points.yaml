model:
  x: {type: choice, values: [0.2, 0.6]}
  idle: {type: int, low: 1, high: 2}
