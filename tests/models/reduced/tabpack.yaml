model.n_members: 3
model.d_block: 32
