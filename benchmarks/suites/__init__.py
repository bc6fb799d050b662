"""A file for each suite: `define` adds its options, and `measure` runs, saves and prints."""
