# The source's own split if it has one, else a holdout.
kind: auto
seed: 0
folds: null # at most this many of the source's folds in each repeat
repeats: null # at most this many of the source's repeats; elsewhere null is 1
only: null # a list of folds, numbered on through the repeats
column: null
test_size: 0.2 # with 0, a bag is scored on its out-of-fold predictions
val_size: 0.2 # of the rows that are not for testing
train_size: null # keep at most this number or share of the training rows
