model.dim: 8
model.depth: 1
model.heads: 1
trainer.lr: 0.01
trainer.batch_size: 32
