"""A campaign's corpus, in its `queue` directory."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pyfuzz.corpus.inputs import in_chunks, read_inputs
from pyfuzz.corpus.store import Store
from pyfuzz.progress import Progress
from pyfuzz.search.messages import SEED, SYNC, Entry


class Queue:
    def __init__(self, directory: Path) -> None:
        self.inputs: list[bytes] = []
        """It only ever grows at its end, so other threads may read it."""
        self._store = Store(directory)
        self._stored = {path: number for number, path in self._store.files().items()}
        self._ids: dict[bytes, int] = {}

    def read_seeds(self, seeds: Sequence[Path], progress: Progress) -> Iterator[list[Entry]]:
        """The entries of earlier runs, and then the seeds that are not among them, in chunks."""
        paths, done, known = [*self._stored, *seeds], 0, set()
        for chunk in in_chunks(read_inputs(paths, progress.note)):
            progress.stage("Running the seeds", done, len(paths))
            done += len(chunk)
            fresh = []
            for path, data in chunk:
                if path in self._stored or hash(data) not in known:
                    known.add(hash(data))
                    fresh.append(Entry(data, SEED, source=path))
            yield fresh

    def add(self, entry: Entry, stamp: dict[str, int]) -> None:
        """Name its file as AFL++ would."""
        source, number = entry.source, self._store.next_id
        if source in self._stored:
            number = self._stored[source]
        elif entry.data in self._ids:
            return
        elif entry.stage == SEED:
            self._store.add(entry.data, time=0, execs=0, orig=source.name if source else "none")
        elif entry.stage == SYNC and source:
            self._store.add(entry.data, sync=source.parents[1].name, src=source.name[3:9], **stamp)
        else:
            parent = self._ids.get(entry.parent or b"", 0)
            self._store.add(entry.data, src=f"{parent:06}", **stamp, op=entry.stage)
        self._ids.setdefault(entry.data, number)
        self.inputs.append(entry.data)
