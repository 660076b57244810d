# The source's own split if it has one, else a holdout.
kind: auto
