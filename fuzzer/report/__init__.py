"""Reports on a target, its coverage and its findings."""
