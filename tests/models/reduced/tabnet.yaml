model.n_steps: 2
model.n_independent: 1
model.n_shared: 1
model.momentum: 0.3
trainer.batch_size: 64
