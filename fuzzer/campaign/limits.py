"""When a run ends. All of its harnesses have the one clock."""

import math
import time
from collections.abc import Callable

from pyfuzz.campaign.options import CampaignOptions
from pyfuzz.campaign.stats import Monitor

_LAST_INPUT_SECONDS = 0.3
"""How far past the end of the run an input may go on, however long `--timeout` is."""


class Limits:
    def __init__(
        self, options: CampaignOptions, monitor: Monitor, is_superseded: Callable[[], bool] = bool
    ) -> None:
        """`is_superseded` tells when another run is ready to carry on in this one's place."""
        self._options, self._monitor, self.is_superseded = options, monitor, is_superseded
        self.started: float | None = None
        self.ended: float | None = None
        self.executions = 0
        self.requested_at = self.last_edge_at = 0.0
        """In the run's own seconds: of the first worker's latest request, and the latest edge."""

    def elapsed(self) -> float:
        return 0.0 if self.started is None else (self.ended or time.monotonic()) - self.started

    def seconds_left(self) -> float:
        """0 if there is no limit."""
        limit = self._options.seconds
        return 0 if self.ended or not limit else max(limit - self.elapsed(), 0)

    def runs_left(self) -> int | None:
        return self._options.runs and max(self._options.runs - self.executions, 0)

    def longest_input(self) -> float:
        if self._monitor.wants_stop:
            return _LAST_INPUT_SECONDS
        if self.started is None or self._options.seconds is None:
            return math.inf
        return max(self._options.seconds - self.requested_at, 0) + _LAST_INPUT_SECONDS

    def is_out_of_time(self) -> bool:
        seconds, plateau, elapsed = self._options.seconds, self._options.plateau, self.elapsed()
        is_flat = plateau is not None and elapsed - self.last_edge_at >= plateau
        is_up = seconds is not None and elapsed >= seconds
        return is_flat or is_up or self._monitor.wants_stop or self.is_superseded()

    def is_due(self) -> bool:
        """Whether the run should have ended by now. One with only `--runs` can take its time."""
        limit, passed = self._options.seconds, time.monotonic() - (self.started or 0)
        return (limit is not None and passed >= limit) or self.is_out_of_time()
