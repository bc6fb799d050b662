"""The parts of the `bugs` suite: planting bugs, collecting crashes, and judging them."""
