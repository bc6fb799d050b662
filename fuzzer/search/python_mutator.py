"""A user's mutator or post-processor, in a Python file with AFL++'s functions."""

import random
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

from pyfuzz.corpus.inputs import MAX_INPUT_BYTES
from pyfuzz.errors import PyfuzzError

_UNCALLED = (
    *("describe", "introspection", "fuzz_send", "post_run", "queue_get", "queue_new_entry"),
    *("init_trim", "trim", "post_trim", "havoc_mutation", "havoc_mutation_probability"),
)
"""The rest of AFL++'s functions."""


class PythonMutator:
    def __init__(self, path: Path, seed: int) -> None:
        self._path = path
        random.seed(seed)  # So that a mutator which uses it repeats with the run.
        if str(path.parent) not in sys.path:  # AFL++'s examples import the files beside them.
            sys.path.append(str(path.parent))
        self._functions = self._guarded(runpy.run_path, str(path))
        self.mutates = "fuzz" in self._functions
        self.post_processes = "post_process" in self._functions
        if not self.mutates and not self.post_processes:
            raise PyfuzzError(
                f"{path} must define fuzz(data, other, max_size), post_process(data), or both."
            )
        if "init" in self._functions:
            self._guarded(self._functions["init"], seed)

    @property
    def notes(self) -> list[str]:
        names = ", ".join(f"{name}()" for name in _UNCALLED if name in self._functions)
        return [f"pyfuzz does not call {names} in {self._path.name}."] if names else []

    def close(self) -> None:
        if "deinit" in self._functions:
            self._guarded(self._functions["deinit"])

    def fuzz_count(self, data: bytes) -> int | None:
        """How many mutants of this input the mutator wants to make in a row, if it says."""
        if "fuzz_count" not in self._functions:
            return None
        count = self._guarded(self._functions["fuzz_count"], bytearray(data))
        if not isinstance(count, int) or count < 0:
            raise PyfuzzError(
                f"fuzz_count() in {self._path} must return a count, not {count!r:.50}."
            )
        return count

    def fuzz(self, data: bytes, other: bytes, limit: int) -> bytes:
        return self._call("fuzz", bytearray(data), bytearray(other), limit)[:limit]

    def post_process(self, data: bytes) -> bytes:
        return self._call("post_process", bytearray(data))[:MAX_INPUT_BYTES]

    def _call(self, name: str, *arguments: object) -> bytes:
        result = self._guarded(self._functions[name], *arguments)
        if not isinstance(result, bytes | bytearray):
            raise PyfuzzError(f"{name}() in {self._path} must return bytes, not {result!r:.50}.")
        return bytes(result)

    def _guarded(self, function: Any, *arguments: object) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f":{each.lineno}" for each in frames if each.filename == str(self._path)]
            where = f"{self._path}{lines[-1] if lines else ''}"
            raise PyfuzzError(f"{where}: {type(error).__name__}: {error}") from error
