"""The constants that steer the search.

They were chosen together on `make bench ARGS=search`. A constant with a measurement of its own
names it. Costs are in units of work: one edge taken, which is about a nanosecond.
"""

SCHEDULES = ("favoured", "branches", "descendants", "memory")
DEFAULT_SCHEDULE = "branches"
"""On coverage after 3 s, `favoured` and `descendants` are within 7% of it."""

# Each stage's share of the work, before its results are known.
MUTATION_SHARE, CMPLOG_SHARE, DESCENT_SHARE = 0.8, 0.13, 0.07
CROSS_OVER_SHARE = MUTATION_SHARE / 3
STAGE_FLOOR, MUTATOR_FLOOR = 0.25, 0.3
"""The part of its first share that a stage or a mutator keeps, however little it finds."""
BANDIT_MEMORY = 200
"""Finds after which older results count half."""
BUCKET_REWARD = 0.1
"""For a find with only a new hit count. One with a new feature earns 1."""

# Shares that do not follow results.
FRONTIER_SHARE, TOKENS_SHARE = 0.3, 0.3
"""These two have work only after a find."""
OVERSIZED_SHARE, SANITIZED_SHARE = 0.04, 0.08
BOUNDARY_SHARE, BOUNDARY_DESCENT_SHARE, GROWTH_SHARE = 0.06, 0.02, 0.06
AUDIT_SHARES = {"persistent": 0.01, "reset": 0.05, "fork": 0.02}
FIRST_CREDIT, MAX_TIMED_CREDIT = 20_000_000, 100_000_000
"""The work that such a stage may do at once, and that one paid by the clock may save up."""

# Costs.
EXECUTION_COSTS = {"persistent": 100, "reset": 5000, "fork": 100_000}
"""Of an input that does nothing. The `speed` and `programs` suites give these rates."""
BYTES_PER_UNIT = 2
"""Bytes of input that cost one unit."""
CRASH_COST, TIMEOUT_COST, OUT_OF_MEMORY_COST = 300_000, 10_000_000, 1_000_000_000
LOGGED_HANG_COST = 100_000_000
"""The cmplog build has a longer time limit."""
IDLE_STEP_COST = 1000
"""Charged to a stage that had nothing to do, so that the others get their turn."""
SOLVER_STEP_COST = 100_000
"""Of the Python in one step of the cmplog or descent stage."""
CMPLOG_SLOWDOWN = 8
"""How many runs of the fast build one run of the cmplog build costs."""
REVIEW_COST, REVIEW_GROWTH = 2000, 1.3
"""The frontier is reviewed again after this work for each edge, once all work has grown so much."""

# The scheduler.
BATCH_COST = 2_000_000
"""Keeps the hand-over to the target at 1% of the time, by the `profile` suite."""
MAX_BATCH_COST = 20_000_000
"""A batch whose inputs prove slower than expected is cut short here."""
FIRST_BATCH, BATCH_GROWTH = 32, 8
"""A batch has this many inputs, and one more for so many executions, so early finds count soon."""
MUTANTS_PER_PICK = 32
"""Runs of similar inputs keep the target's branches predictable."""
FADE_COST = 300_000
"""An entry's share has fallen to a quarter once this much work has been spent on it."""
UNFAVOURED_SHARE = 0.02
"""Of a favoured entry's share."""
MAX_MERIT = 8
"""The most that a seed policy multiplies an entry's share by."""
BOOKKEEPING_RATIO = 100
"""Work on the target for each step of keeping the scheduler's weights current."""

# Lengths, in bytes.
FIRST_LENGTH, DEFAULT_MAX_LENGTH = 64, 1 << 20
CUSTOM_MUTATOR_LENGTH = 4096
"""What libFuzzer gives a custom mutator from the start."""
MAX_SHARED_LENGTH = 1 << 16
"""A longer entry gets room for its own mutants, but does not raise the limit for all."""
PATIENCE_PER_BYTE = 16
"""Mutants without a find, for each byte of the limit, before the limit doubles."""
KEYS_PATIENCE = 30_000
"""Executions without a new feature before blocks are repeated with distinct keys. Their long finds
halve the executions on expat if they come sooner."""

# Finds.
ERRORS_DELAY = 2_000_000_000
"""The work before an input is kept for having fewer errors. Sooner, that slows the search."""
COUNTS_PATIENCE = 10_000
"""Executions without a new feature, after which a new hit count is a find too."""
SHORT_FIND_BYTES, FIRST_FINDS, CALIBRATED_EVERY = 256, 64, 8
"""Of the short finds with only a new hit count, the first ones and then one in so many are trimmed
and run twice. Doing so for all costs more than it gains."""
MAX_SECOND_CHANCES = 4
"""How often a feature is reported again after its input could not be repaired."""

# The solver.
UNFORCED_EVERY = 8
"""One batch in so many leaves checksums alone, since the code that rejects them has bugs too."""
MAX_REPAIRED_FAILURES = 4
"""For each batch with forced checksums."""
VARIED_SOLVING = 0.5
"""Of the old entries that the solver takes, the share that it mutates first."""
MAX_SOLVED_COMPARISONS = 48
"""Of one input's log, in one step."""

# Grammars.
PARSING_SHARE, PARSING_COST = 0.15, 3000
"""Of the grammar stage's work, for parsing other stages' entries. And the cost of one byte."""

# Limits on one input.
MIN_FUEL, MAX_FUEL = 1 << 11, 1 << 20
"""The range of a mutant's fuel, in loop iterations. The runtime adds some for each byte."""
PARENT_FUEL_MARGIN = 4
"""A mutant gets at least so many times what its parent uses."""
STOPPED_SHARE, FUEL_DECREASE, FUEL_INCREASE = 0.15, 0.5, 1.1
"""After each batch the fuel falls if stopped mutants took this share of its work, or else rises."""
HANG_FUEL, HANG_FUEL_MARGIN = 1 << 24, 16
"""An input that uses this much, and so many times a usual entry's, goes to triage as a hang."""
MAX_SEARCHED_ALLOCATION = 128 << 20
"""Filling more is not worth new coverage: its page faults alone can pass for a hang."""
MIN_TIMEOUT_SECONDS, TIMEOUT_MARGIN = 0.001, 20
"""After a hang, an input may take this long, or so many times as long as a usual find."""

# Aiming at a change.
AIMED_SHARE = 0.8
"""Of the scheduler's time. The rest goes on as usual, and may find another way there."""
AIMED_SOLVING = 0.5
"""Of the solver's steps, for the comparisons at the change and on the way to it."""
DETOUR_DISCOUNT, MAX_WAYS = 0.5, 8
"""A way is worth so much less for each further decision on it. Only the best ways count."""
