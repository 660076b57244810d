model:
  backbone:
    n_blocks: {type: int, low: 1, high: 4}
    d_block: {type: int, low: 64, high: 512, step: 16}
    dropout: {type: uniform, low: 0.0, high: 0.5, or_zero: true}
  num_embeddings:
    d_embedding: {type: int, low: 8, high: 32, step: 4}
    n_bins: {type: int, low: 2, high: 128}
trainer:
  lr: {type: log, low: 1.0e-4, high: 5.0e-3}
  weight_decay: {type: log, low: 1.0e-4, high: 0.1, or_zero: true}
