"""What a change to the sources means for a run."""
