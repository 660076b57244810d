model.hidden_sizes: [64, 64]
trainer.batch_size: 64
