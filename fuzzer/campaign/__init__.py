"""A fuzzing run from start to end, and its directory."""
