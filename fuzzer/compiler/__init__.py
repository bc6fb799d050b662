"""From sources, objects and archives to the builds that the executor runs."""
