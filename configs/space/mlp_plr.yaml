model:
  d_layers: {type: layers, min_depth: 1, max_depth: 5, low: 64, high: 768}
  dropout: {type: uniform, low: 0.0, high: 0.5, or_zero: true}
  num_embeddings:
    d_embedding: {type: int, low: 8, high: 64, step: 4}
    n_frequencies: {type: int, low: 16, high: 96, step: 4}
    frequency_scale: {type: log, low: 0.01, high: 10.0}
trainer:
  lr: {type: log, low: 5.0e-5, high: 5.0e-3}
  weight_decay: {type: log, low: 1.0e-6, high: 1.0e-3, or_zero: true}
