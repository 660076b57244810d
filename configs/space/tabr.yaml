model:
  d_main: {type: int, low: 48, high: 192, step: 16}
  context_dropout: {type: uniform, low: 0.0, high: 0.6}
  dropout0: {type: uniform, low: 0.0, high: 0.6}
  encoder_n_blocks: {type: int, low: 0, high: 1}
  predictor_n_blocks: {type: int, low: 1, high: 2}
  num_embeddings:
    n_frequencies: {type: int, low: 16, high: 96}
    frequency_scale: {type: log, low: 0.01, high: 10.0}
    d_embedding: {type: int, low: 8, high: 32}
trainer:
  lr: {type: log, low: 3.0e-4, high: 5.0e-3}
  weight_decay: {type: log, low: 1.0e-6, high: 1.0e-4, or_zero: true}
