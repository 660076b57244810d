# Stratified cross-validation, repeated `repeats` times.
kind: cv
