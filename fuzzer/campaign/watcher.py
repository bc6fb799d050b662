"""Whoever follows a campaign as it runs."""

from pyfuzz.campaign.stats import Stats
from pyfuzz.progress import Progress
from pyfuzz.triage.finding import Finding


class Watcher(Progress):
    wants_stop = False
    """Set this, from any thread or a signal handler, to end the run cleanly."""

    def show(self, stats: Stats, findings: list[Finding]) -> None:
        """Called a few times a second."""
