# This machine, with `jobs` runs at a time.
kind: local
run_time_limit: null # seconds after which a run of a sweep is killed and stored as failed
