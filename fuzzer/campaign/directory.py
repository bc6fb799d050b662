"""A campaign's directory: AFL++'s layout, with pyfuzz's own files beside it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import filelock

from pyfuzz.compiler.program import Program
from pyfuzz.corpus.store import read_json, write_atomically
from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.options import RunOptions
from pyfuzz.progress import Progress
from pyfuzz.spec import TargetSpec
from pyfuzz.target import Target
from pyfuzz.triage.finding import FindingStore

FORMAT_VERSION = 1
_MANIFEST = "campaign.json"


class CampaignDirectory:
    def __init__(self, root: Path) -> None:
        is_instance = root.name == "default" and (root / _MANIFEST).exists()
        self.root = root.parent if is_instance else root
        self.instance = self.root / "default"
        self.queue = self.instance / "queue"
        self.findings = FindingStore(self.instance)
        self._manifest = self.instance / _MANIFEST
        self._artefact = self.instance / "program"

    @classmethod
    def existing(cls, root: Path) -> "CampaignDirectory":
        directory = cls(root)
        if not directory.exists():
            inside = sorted(root.glob(f"*/default/{_MANIFEST}"))
            hint = f"Try {inside[0].parents[1]}." if inside else "`pyfuzz run` makes one."
            raise PyfuzzError(f"{root} is not a campaign's directory. {hint}")
        return directory

    def exists(self) -> bool:
        return self._manifest.exists()

    def check_writable(self) -> None:
        """Refuse a directory that holds anything but a campaign, or other fuzzers' instances."""
        if self.exists() or self._artefact.exists() or not os.path.lexists(self.root):
            return
        if self.root.is_dir():
            unstarted = not any(self.instance.glob("[!.]*")) and not self.instance.is_file()
            others = (each for each in self.root.iterdir() if each != self.instance)
            if unstarted and all((each / "queue").is_dir() for each in others):
                return
        raise PyfuzzError(
            f"{self.root} is not empty, and is not a pyfuzz campaign. Choose another directory "
            "with -o. To start from the inputs there, name it with -i."
        )

    @contextmanager
    def claimed(self, target: Target) -> Iterator[None]:
        """Create or reopen the campaign, for this process alone."""
        self.check_writable()
        self.instance.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.instance / ".lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise PyfuzzError(
                f"Another pyfuzz is running in {self.root}. Stop it, or choose another directory "
                "with -o."
            ) from None
        try:
            if self.exists():
                self.spec()  # Refuses a newer format before anything is overwritten.
            spec = asdict(target.spec) | {"directory": str(target.spec.directory)}
            manifest = {"version": FORMAT_VERSION, "target": spec}
            write_atomically(self._manifest, json.dumps(manifest, indent=1).encode())
            write_atomically(self._artefact, target.program.encode())
            for name in ("queue", "crashes", "hangs"):
                (self.instance / name).mkdir(exist_ok=True)
            yield
        finally:
            lock.release()

    def spec(self) -> TargetSpec:
        stored = read_json(self._manifest, FORMAT_VERSION)["target"]
        run = RunOptions(**stored["run"])
        return TargetSpec(
            words=tuple(stored["words"]),
            directory=Path(stored["directory"]),
            run=replace(run, arguments=tuple(run.arguments)),
            sanitizers=tuple(stored["sanitizers"]),
            real_entropy=stored["real_entropy"],
        )

    def program(self) -> Program:
        """The target as it was when the campaign last ran."""
        return Program.decode(self._artefact.read_bytes(), str(self._artefact))

    def target(self, spec: TargetSpec, progress: Progress) -> Target:
        """From the files as they are now, so that a fix shows; or else from the stored copy."""
        if missing := [file for file in spec.files if not file.exists()]:
            progress.note(f"{missing[0]} is gone, so the campaign's copy of the target is used.")
            return Target(spec, progress, self.program())
        return Target(spec, progress)
