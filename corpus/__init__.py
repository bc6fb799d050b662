"""Inputs as data: reading them, storing them, and shrinking them. Nothing here runs a target."""
