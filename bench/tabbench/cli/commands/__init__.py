"""Each command is a module with `configure` and `main`."""
