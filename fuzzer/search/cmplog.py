"""Running inputs on the cmplog build, and reading what they compared."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyfuzz.executor.executor import Executor, SiteNumbers
from pyfuzz.executor.outcome import Status
from pyfuzz.passes.table import Records
from pyfuzz.search import tuning
from pyfuzz.search.jit import Bytes
from pyfuzz.search.runner import Runner

_TIMEOUT_SECONDS = 0.1


class Unsolved(NamedTuple):
    """An input, and the comparisons on its path that are worth a descent."""

    data: bytes
    parent: int
    sites: NDArray[np.uint32]


class Log(NamedTuple):
    entries: Records
    strings: Bytes

    def where(self, chosen: Any) -> Log:
        return Log(self.entries[chosen], self.strings)

    def string_pairs(self) -> list[tuple[bytes, bytes]]:
        """The operands, for a log that has only comparisons of strings."""
        text, starts = self.strings.tobytes(), self.entries["operands"]
        spans = np.hstack([starts, starts + self.entries["sizes"]]).tolist()
        return [(text[a:a_end], text[b:b_end]) for a, b, a_end, b_end in spans]


class CmpLog:
    def __init__(
        self,
        executor: Executor,
        runner: Runner,
        sites: Records,
        post_process: Callable[[bytes], bytes] | None = None,
    ) -> None:
        self.sites, self.executions, self.hangs = sites, 0, 0
        self.unsolved: dict[str, Unsolved] = {}
        """Each stage that substitutes leaves its latest input here, for a descent."""
        self._executor, self._runner, self._post_process = executor, runner, post_process

    def log(
        self, inputs: Sequence[bytes], logged: SiteNumbers, forced: SiteNumbers = ()
    ) -> Records:
        """The comparisons at the `logged` sites, in order."""
        return self.log_with_strings(inputs, logged, forced).entries

    def log_with_strings(
        self, inputs: Sequence[bytes], logged: SiteNumbers, forced: SiteNumbers = ()
    ) -> Log:
        executor, runner = self._executor, self._runner
        executor.allow_late_forks(runner.executor.uses_snapshot)
        options = runner.limits._replace(
            fuel=runner.limits.fuel * tuning.CMPLOG_SLOWDOWN,
            mode=runner.executor.mode,
            timeout_seconds=_TIMEOUT_SECONDS,
            logged=logged,
            forced=forced,
        )
        if self._post_process:
            inputs = list(map(self._post_process, inputs))
        outcomes = executor.run_batch(runner.affordable(executor.channel.load(inputs)), options)
        self.hangs += sum(each.status is Status.TIMEOUT for each in outcomes)
        self.executions += executor.completed
        runner.executions += executor.completed
        executor.recycle_if_bloated()
        log = Log(*executor.channel.take_comparisons())
        # A failing input may have written anywhere.
        ends = log.entries["operands"] * (log.entries["sizes"] > 0) + log.entries["sizes"]
        is_sound = (log.entries["site"] < len(self.sites)) & (log.entries["input"] < len(inputs))
        return log.where(is_sound & (ends <= len(log.strings)).all(axis=1))
