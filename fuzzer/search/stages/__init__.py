"""The ways of searching, one in each file. `worker.STAGES` lists them."""
