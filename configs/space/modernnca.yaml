# Narrower than the authors' space, which has widths up to 1024 and rates from 1e-5.
model:
  d_embedding: {type: int, low: 32, high: 256, log: true}
  n_blocks: {type: int, low: 0, high: 2}
  d_block: {type: int, low: 64, high: 512, log: true}
  dropout: {type: uniform, low: 0.0, high: 0.5}
  sample_rate: {type: uniform, low: 0.05, high: 0.6}
  num_embeddings:
    n_frequencies: {type: int, low: 16, high: 96}
    frequency_scale: {type: log, low: 0.005, high: 10.0}
    d_embedding: {type: int, low: 16, high: 64}
trainer:
  lr: {type: log, low: 1.0e-4, high: 0.1}
  weight_decay: {type: log, low: 1.0e-6, high: 1.0e-3, or_zero: true}
