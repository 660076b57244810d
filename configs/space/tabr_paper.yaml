# The authors' space for TabR-S, which has no numerical embeddings.
model:
  d_main: {type: int, low: 96, high: 384}
  context_dropout: {type: uniform, low: 0.0, high: 0.6}
  dropout0: {type: uniform, low: 0.0, high: 0.6}
trainer:
  lr: {type: log, low: 3.0e-5, high: 1.0e-3}
  weight_decay: {type: log, low: 1.0e-6, high: 1.0e-4, or_zero: true}
