"""Arguments in, rich output out. Each command is a module with `configure` and `main`."""
