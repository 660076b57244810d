model.d: 16
model.n_cross_layers: 1
model.n_hidden_layers: 1
trainer.lr: 0.02
trainer.batch_size: 32
