model.d_token: 8
model.n_layers: 1
trainer.lr: 0.02
trainer.batch_size: 32
