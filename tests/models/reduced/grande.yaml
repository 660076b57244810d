model.n_estimators: 64
model.depth: 4
trainer.lr: 0.05
trainer.batch_size: 32
