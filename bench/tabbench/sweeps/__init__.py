"""Running many runs: in local workers, on Slurm, or as a race."""
