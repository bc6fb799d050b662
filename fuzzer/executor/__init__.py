"""Running inputs in a built target. Every command does that through `Executor`."""
