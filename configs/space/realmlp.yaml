model:
  hidden_sizes: {type: choice, values: [[256, 256, 256], [64, 64, 64, 64, 64], [512]]}
  act: {type: choice, values: [relu, selu, mish]}
  num_emb_type: {type: choice, values: [none, pbld, pl, plr]}
  plr_sigma: {type: log, low: 0.05, high: 0.5}
  add_front_scale: {type: choice, values: [true, false]}
  p_drop: {type: choice, values: [0.0, 0.15, 0.3]}
  ls_eps: {type: choice, values: [0.0, 0.1]}
trainer:
  lr: {type: log, low: 0.02, high: 0.3}
  weight_decay: {type: choice, values: [0.0, 0.02]}
