model.outer_bags: 2
model.max_rounds: 20
model.learning_rate: 0.3
model.smoothing_rounds: 0
model.interaction_smoothing_rounds: 0
model.max_pairs: 2
model.max_interaction_bins: 8
