"""Source -> typed table -> splits -> preprocessing fitted on training rows."""
