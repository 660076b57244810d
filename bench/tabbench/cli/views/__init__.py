"""What the terminal shows of runs, sweeps and leaderboards."""
