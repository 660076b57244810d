model.layer_dim: 16
model.depth: 4
trainer.lr: 0.1
trainer.batch_size: 64
