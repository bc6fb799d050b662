"""One harness's campaign on disk: AFL++'s layout, with pyfuzz's own files beside it."""

import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from pyfuzz.compiler.gather import Gatherer
from pyfuzz.compiler.program import Program, may_embed_texts
from pyfuzz.corpus.inputs import find_inputs
from pyfuzz.corpus.store import read_json, write_atomically
from pyfuzz.errors import PyfuzzError
from pyfuzz.progress import Progress
from pyfuzz.sanitizers import DEFAULT
from pyfuzz.spec import TargetSpec
from pyfuzz.target import Target
from pyfuzz.triage.fault import TIMEOUT, Detector
from pyfuzz.triage.finding_store import FindingStore

FORMAT_VERSION = 2
PROJECT_MANIFEST = "project.json"
_MANIFEST = "campaign.json"


@contextmanager
def exclusive(folder: Path, root: Path) -> Iterator[None]:
    import filelock  # It is slow to load, and few commands lock.

    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise PyfuzzError(
            f"Another pyfuzz is running in {root}. Stop it, or choose another directory with -o."
        ) from None
    try:
        yield
    finally:
        lock.release()


class CampaignDirectory:
    def __init__(self, root: Path) -> None:
        is_instance = root.name == "default" and (root / _MANIFEST).exists()
        self.root = root.parent if is_instance else root
        self.instance = self.root / "default"
        self.queue = self.instance / "queue"
        home = self.root.parent.parent
        is_member = self.root.parent.name == "targets" and (home / PROJECT_MANIFEST).exists()
        self.harnesses = (home if is_member else self.root) / "harnesses"
        self.findings = FindingStore(self.instance)
        self._manifest = self.instance / _MANIFEST
        self._artefact = self.instance / "program"

    def belongs_to_another(self, files: list[Path]) -> bool:
        """A target whose files are gone has probably been moved."""
        theirs = self.spec().files[:1] if self.exists() else []
        return any(
            each.exists() and not any(map(each.samefile, filter(Path.exists, files)))
            for each in theirs
        )

    def exists(self) -> bool:
        return self._manifest.exists()

    def check_writable(self, target: Target) -> None:
        """Refuse one that holds anything but this target's campaign and other fuzzers' queues."""
        is_foreign = self.belongs_to_another(target.spec.files) and self._artefact.exists()
        if is_foreign and set(self.program(needs_texts=False).paths).isdisjoint(
            target.program.paths
        ):
            raise PyfuzzError(
                f"{self.root} is a campaign of {self.spec().files[0]}. Choose another directory "
                "with -o. To start from its corpus, name it with -i."
            )
        if self.exists() or self._artefact.exists() or not os.path.lexists(self.root):
            return
        if self.root.is_dir():
            unstarted = not any(self.instance.glob("[!.]*")) and not self.instance.is_file()
            own = (
                (self.instance, self.harnesses, self.root / "targets")
                if self.instance.exists()
                else ()
            )
            others = (each for each in self.root.iterdir() if each not in own)
            if unstarted and all((each / "queue").is_dir() for each in others):
                return
        raise PyfuzzError(
            f"{self.root} is not empty, and is not a pyfuzz campaign. Choose another directory "
            "with -o. To start from the inputs there, name it with -i."
        )

    @contextmanager
    def claimed(self, target: Target, embeds_sources: bool = False) -> Iterator[None]:
        """Create or reopen the campaign, for this process alone."""
        self.check_writable(target)
        self.instance.mkdir(parents=True, exist_ok=True)
        with self.locked():
            manifest = {"version": FORMAT_VERSION, "target": target.spec.encode()}
            write_atomically(self._manifest, json.dumps(manifest, indent=1).encode())
            if not self._holds_last_copy(target.program) or embeds_sources:
                write_atomically(self._artefact, target.program.encode(embeds_sources))
            for name in ("queue", "crashes", "hangs"):
                (self.instance / name).mkdir(exist_ok=True)
            yield

    def _holds_last_copy(self, program: Program) -> bool:
        """Whether the target is run from the campaign's copy, which must then stay as it is.

        A copy that is about to be replaced goes to the source store, as any other has.
        """
        try:
            if not may_embed_texts(self._artefact.read_bytes()):
                return False
            stored = self.program()
        except FileNotFoundError, PyfuzzError:
            return False
        stored.encode()
        originals = (path.is_file() and path.read_bytes() for path in stored.paths)
        return stored.files == program.files and list(originals) != list(stored.files.values())

    def locked(self) -> AbstractContextManager[None]:
        return exclusive(self.instance, self.root)

    def is_in_use(self) -> bool:
        """By the kernel's list, since trying the lock could turn a starting run away."""
        lock = self.instance / ".lock"
        with suppress(OSError):  # Some containers hide the list.
            return lock.exists() and f":{lock.stat().st_ino} " in Path("/proc/locks").read_text()
        try:
            with self.locked():
                return False
        except PyfuzzError:
            return True

    def inputs(self) -> list[Path]:
        """The corpus, and the findings that end by themselves."""
        findings = (each for each in self.findings.load_open() if each.fault.kind != TIMEOUT)
        return [*find_inputs([self.queue], lambda _: None), *(each.input for each in findings)]

    def spec(self) -> TargetSpec:
        spec = read_json(self._manifest, FORMAT_VERSION, lambda it: TargetSpec.decode(it["target"]))
        # The directory may have moved.
        files = (self.harnesses.absolute() / Path(each).name for each in spec.harnesses)
        return replace(spec, harnesses=tuple(map(str, files)))

    def strictest_spec(self) -> TargetSpec:
        """Able to show each finding, though the latest run may have had laxer settings."""
        spec = self.spec()
        for finding in self.findings.load():
            run, then = spec.run, finding.conditions
            if finding.fault.detector is not Detector.SYSTEM:
                both = tuple(dict.fromkeys(spec.sanitizers + then.sanitizers))
                both = DEFAULT if set(both) == set(DEFAULT) else both
                spec = replace(spec, sanitizers=then.sanitizers if "thread" in both else both)
            timeout, memory = (
                min(run.timeout_ms, then.timeout_ms),
                min(run.memory_mb, then.memory_mb),
            )
            spec = replace(spec, run=replace(run, timeout_ms=timeout, memory_mb=memory))
        return spec

    def program(self, needs_texts: bool = True) -> Program:
        """The target as it was when the campaign last ran."""
        return Program.decode(self._artefact.read_bytes(), str(self.root), needs_texts)

    def target(
        self, spec: TargetSpec, progress: Progress, gatherer: Gatherer, harnesses: int
    ) -> Target:
        """From the files as they are now, so that a fix shows; or else from the stored copy."""
        files = *spec.own_files, *(spec.directory / each for each in spec.passes)
        if (missing := [file for file in files if not file.exists()]) and self.exists():
            progress.note(f"{missing[0]} is gone, so the campaign's copy of the target is used.")
            return Target(replace(spec, passes=()), progress, self.program(), harnesses)
        return Target(spec, progress, spec.gather(gatherer), harnesses)
