"""One thin module for each command, whose entry point is `run_command(options)`, and the registry that calls it."""
