model.n_estimators: 32
model.depth: 3
trainer.lr: 0.05
trainer.batch_size: 64
