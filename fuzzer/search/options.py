"""What a user says about the search. The command line reads this, so it imports nothing heavy."""

SCHEDULES = ("favoured", "branches", "descendants", "memory")
DEFAULT_SCHEDULE = "branches"
