# @package _global_
model:
  _target_: tuning_toy.Toy
  x: 0.1
  epochs: 20
  idle: auto
