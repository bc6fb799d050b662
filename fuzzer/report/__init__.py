"""What pyfuzz tells of a target, its coverage and its findings."""
