"""From failing inputs to distinct, confirmed, minimal findings."""
