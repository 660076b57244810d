model.k: 4
model.backbone.d_block: 64
trainer.lr: 1.0e-2
