# One stratified cut into training, validation and test rows.
kind: holdout
