"""Writing harnesses for a library that has none."""
