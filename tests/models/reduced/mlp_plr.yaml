model.d_layers: [64, 64]
model.num_embeddings.n_frequencies: 8
trainer.lr: 5.0e-3
