"""The queues of other fuzzers that work in the same output directory, as AFL++'s instances do."""

import os
from contextlib import suppress
from pathlib import Path

from pyfuzz.corpus.inputs import read_inputs
from pyfuzz.search.messages import SYNC, Entry

_MAX_INPUTS_PER_LOOK = 1024


class AflSync:
    def __init__(self, own_queue: Path) -> None:
        self._own_queue = own_queue
        self._read: set[str] = set()
        self._changed: dict[Path, int] = {}
        # A secondary instance imports only from the instances that have this file.
        self._main_mark = own_queue.with_name("is_main_node")
        self._main_mark.touch()

    def close(self) -> None:
        """One of the secondaries then takes over."""
        self._main_mark.unlink(missing_ok=True)

    def new_entries(self) -> list[Entry]:
        paths: list[str] = []
        for queue in sorted(self._own_queue.parents[1].glob("*/queue/")):
            with suppress(OSError):  # It is another program's, and may be closed to us or gone.
                changed = queue.stat().st_mtime_ns
                if queue != self._own_queue and self._changed.get(queue) != changed:
                    names = (each.path for each in os.scandir(queue) if each.name.startswith("id:"))
                    unread = sorted(set(names) - self._read)
                    written = list(filter(os.path.getsize, unread[:_MAX_INPUTS_PER_LOOK]))
                    paths += written
                    if written == unread and len(paths) <= _MAX_INPUTS_PER_LOOK:
                        self._changed[queue] = changed
        self._read.update(paths := paths[:_MAX_INPUTS_PER_LOOK])
        # What another fuzzer has taken from this one is known already.
        fresh = (Path(path) for path in paths if ",sync:default," not in path)
        return [Entry(data, SYNC, source=path) for path, data in read_inputs(fresh, lambda _: None)]
