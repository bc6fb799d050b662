"""A campaign's corpus: the same entries in the search, on disk, and on their way to be checked."""

from collections.abc import Callable, Sequence
from pathlib import Path

from pyfuzz.corpus.inputs import Input, in_chunks, read_inputs
from pyfuzz.corpus.store import Store
from pyfuzz.executor.outcome import Status
from pyfuzz.progress import Progress
from pyfuzz.search.engine import Search

_FALLBACK_SEEDS = [b"", b"0", b"A" * 16, bytes(16), b"\n"]
"""The first is for a start with no seeds, and the others for when that one fails."""


class Queue:
    def __init__(self, directory: Path, on_entry: Callable[[bytes], None]) -> None:
        self._store, self._on_entry = Store(directory), on_entry
        self.ids: list[int] = []
        """Of the search's entries, in its order."""
        self._by_content: dict[int, int] = {}

    def id_of(self, data: bytes) -> int:
        return self._by_content.get(hash(data), 0)

    def add(self, data: bytes, **fields: object) -> None:
        """For an input that the search has just taken."""
        number = self._store.next_id
        self._store.add(data, **fields)
        self._enlist(data, number)

    def load(self, seeds: Sequence[Path], search: Search, progress: Progress) -> None:
        """The entries of earlier runs, then the seeds that are not among them."""
        stored = {path: number for number, path in self._store.files().items()}
        paths, done, known = [*stored, *seeds], 0, set()
        for chunk in in_chunks(read_inputs(paths, progress.note)):
            progress.stage("Running the seeds", done, len(paths))
            done += len(chunk)
            fresh: list[Input] = []
            for each in chunk:
                if each.path in stored or hash(each.data) not in known:
                    known.add(hash(each.data))
                    fresh.append(each)
            outcomes = search.add_seeds([each.data for each in fresh])
            for (path, data), outcome in zip(fresh, outcomes, strict=False):
                if outcome.status is not Status.OK:
                    progress.note(f"Left {path} out of the corpus: {outcome.status.words}.")
                elif path in stored:
                    self._enlist(data, stored[path])
                else:
                    self.add(data, time=0, execs=0, orig=path.name)
        if not self.ids:
            self._start_from_nothing(search)

    def _start_from_nothing(self, search: Search) -> None:
        ran = ((data, search.add_seeds([data])) for data in _FALLBACK_SEEDS)
        data = next((data for data, ends in ran if ends and ends[0].status is Status.OK), None)
        if data is None:  # Mutants of an input that fails may yet get through.
            search.add_parent(data := _FALLBACK_SEEDS[0])
        self.add(data, time=0, execs=0, orig="none")

    def _enlist(self, data: bytes, number: int) -> None:
        self.ids.append(number)
        self._by_content.setdefault(hash(data), number)
        self._on_entry(data)
