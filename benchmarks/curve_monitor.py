"""Following a run from inside its process."""

from pyfuzz.campaign.stats import Monitor, Stats
from pyfuzz.triage.finding import Finding


class Curve(Monitor):
    def __init__(self, enough: float = float("inf")) -> None:
        """The run is stopped at `enough` edges."""
        self.points: list[Stats] = []
        self._enough = enough

    def show(self, stats: Stats, findings: list[Finding]) -> None:
        self.points.append(stats)
        self.wants_stop |= stats.edges_covered >= self._enough

    def seconds_to(self, edges: float) -> float:
        reached = (each.seconds for each in self.points[1:] if each.edges_covered >= edges)
        return next(reached, float("inf"))
