model:
  softmax_temperature: {type: uniform, low: 0.7, high: 1.1}
