model.dim: 8
model.heads: 1
model.ff_dropout: 0.1
trainer.lr: 5.0e-3
trainer.batch_size: 32
