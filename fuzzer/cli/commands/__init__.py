"""One module for each command, with an `execute` function."""
