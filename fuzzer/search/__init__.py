"""Choosing, mutating and keeping inputs. Decisions rest on counted work, so that runs repeat."""
