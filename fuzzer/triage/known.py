"""The inputs that `--known` names. They are run, so their bugs are recognised if lines move."""

from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy
from pathlib import Path

from pyfuzz.corpus.cases import case_paths, read_case
from pyfuzz.corpus.inputs import MAX_INPUT_BYTES, find_inputs
from pyfuzz.errors import PyfuzzError
from pyfuzz.progress import Progress
from pyfuzz.sanitizers import DEFAULT
from pyfuzz.triage.reproducer import Reproducer, Verdict

MAX_KNOWN = 10_000


class KnownInputs:
    def __init__(self, roots: Sequence[Path], progress: Progress) -> None:
        """Refuses at once what it could not run, since a known bug would then pass for new."""
        if missing := [root for root in roots if not root.exists()]:
            raise PyfuzzError(
                f"--known {missing[0]}: it does not exist. `pyfuzz findings DIR --export "
                f"{missing[0]}` makes it from a campaign."
            )
        found = find_inputs(roots, progress.note)
        # Hidden files, such as .gitkeep, are a repository's own.
        files = [each for each in found if each in roots or not each.name.startswith(".")]
        self.paths, self._progress = list(case_paths(files)), progress
        self.passing: list[Path] = []
        """Those that have turned out not to fail."""
        self._untried = Counter[Path]()
        """How many harnesses have yet to pass each."""
        if len(self.paths) > MAX_KNOWN:
            raise PyfuzzError(
                f"--known names {len(self.paths):,} inputs, and the limit is {MAX_KNOWN:,}. One "
                "for each bug is enough, and `pyfuzz findings DIR --export` writes that."
            )
        for path in files:
            if not path.is_file() or path.stat().st_size > MAX_INPUT_BYTES:
                raise PyfuzzError(
                    f"--known {path}: it is not a regular file of up to {MAX_INPUT_BYTES >> 20} "
                    "MiB. Remove it, or replace it with the bug's minimized input."
                )

    def share(self, files: Sequence[Path]) -> KnownInputs:
        """One harness's. An input no longer fails only if it passes on all that have it."""
        view, theirs = copy(self), set(case_paths(files))
        view.paths = [each for each in self.paths if each in theirs]
        self._untried.update(view.paths)
        return view

    def run(self, reproducer: Reproducer) -> Iterator[tuple[Path, Verdict]]:
        for path in self.paths:
            verdict = reproducer.examine(read_case(path))
            if verdict.faults:
                yield path, verdict
                continue
            self._untried[path] -= 1
            if self._untried[path] > 0:
                continue
            if not (verdict.case.data or verdict.case.earlier):
                self._progress.note(f"The known input {path} is empty, and does not fail.")
            else:
                self.passing.append(path)
                is_strict = reproducer.conditions.sanitizers == DEFAULT
                advice = "It" if is_strict else "If it passes all the default sanitizers too, it"
                self._progress.note(
                    f"The known input {path} no longer fails. {advice} can move to the regressions."
                )
