"""The directory of a run. One harness has it to itself, and several each have one in `targets`."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from pyfuzz.campaign.directory import PROJECT_MANIFEST, CampaignDirectory, exclusive
from pyfuzz.compiler.commands import Commands
from pyfuzz.compiler.gather import Gatherer
from pyfuzz.compiler.toolchain import find_toolchain
from pyfuzz.corpus.inputs import numbered
from pyfuzz.corpus.store import read_json, write_atomically
from pyfuzz.errors import PyfuzzError
from pyfuzz.progress import Progress
from pyfuzz.project import Project
from pyfuzz.spec import TargetSpec
from pyfuzz.target import Target
from pyfuzz.triage.finding import Finding
from pyfuzz.triage.merging import merge_findings

FORMAT_VERSION = 1


class _Manifest(NamedTuple):
    name: str
    specs: dict[str, TargetSpec]
    errors: dict[str, str]
    """Of the harnesses that could not be built or started."""


class ProjectDirectory:
    def __init__(self, root: Path) -> None:
        self._own = CampaignDirectory(root)
        self.root, self.harnesses = self._own.root, self._own.harnesses
        self._members, self._manifest = self.root / "targets", self.root / PROJECT_MANIFEST

    @classmethod
    def existing(cls, root: Path) -> ProjectDirectory:
        directory = cls(root)
        if not directory.exists():
            inside = [each for each in sorted(root.glob("*/")) if cls(each).exists()]
            hint = f"Try {inside[0]}." if inside else "`pyfuzz run` makes one."
            raise PyfuzzError(f"{root} is not a campaign's directory. {hint}")
        return directory

    @classmethod
    def default_for(cls, project: Project) -> ProjectDirectory:
        """One that has any of its harnesses, or else one with its name and maybe a number."""
        home, files = (
            Path("pyfuzz-out").absolute(),
            [n.files[0] for n in project.specs.values() if n.files],
        )
        earlier = [cls(each.parent) for each in sorted(home.glob(f"*/{PROJECT_MANIFEST}"))]
        earlier += (cls(home / name) for name in project.specs if project.has_several)
        for each in earlier:
            if not set(files).isdisjoint(spec.files[0] for spec in each.specs().values()):
                return each
        candidates = (cls(home / name) for name in numbered(project.name, "-"))
        return next(
            each
            for each in candidates
            if not any(n.belongs_to_another(files) for n in each.campaigns().values())
        )

    @property
    def has_members(self) -> bool:
        return self._manifest.exists()

    @property
    def name(self) -> str:
        return self._read().name if self.has_members else self._own.spec().name

    @property
    def corpus(self) -> Path:
        return self._members if self.has_members else self._own.queue

    def exists(self) -> bool:
        return self.has_members or self._own.exists()

    def specs(self) -> dict[str, TargetSpec]:
        """Of the last run's harnesses, also those that could not be built."""
        specs = self._read().specs if self.has_members else {}
        return specs | {name: each.spec() for name, each in self.campaigns().items()}

    def campaigns(self) -> dict[str, CampaignDirectory]:
        """Those of the last run's harnesses."""
        if not self.has_members:
            return {self._own.spec().name: self._own} if self._own.exists() else {}
        named = {name: CampaignDirectory(self._members / name) for name in self._read().specs}
        return {name: each for name, each in named.items() if each.exists()}

    def findings(self) -> list[Finding]:
        return merge_findings(
            {n: each.findings.load_open() for n, each in self.campaigns().items()}
        )

    def project(
        self, configure: Callable[[TargetSpec], TargetSpec], progress: Progress, is_for_run: bool
    ) -> Project:
        """Other commands get settings that show every finding, and the last run's failures."""
        campaigns = self.campaigns()
        strictest = {
            name: each.strictest_spec() for name, each in campaigns.items() if not is_for_run
        }
        specs = {name: configure(spec) for name, spec in (self.specs() | strictest).items()}
        project = Project(self.name, specs, progress)
        gatherer = Gatherer(find_toolchain(next(iter(specs.values())).clang), Commands(progress))
        errors = self._read().errors if self.has_members and not is_for_run else {}

        def open_target(name: str, spec: TargetSpec) -> Target:
            if name in errors:
                raise PyfuzzError(
                    f"It failed in the last run, which `pyfuzz run` tries again: {errors[name]}"
                )
            return self._place(name).target(spec, progress, gatherer, len(specs))

        project.load(open_target)
        return project

    def check_writable(self, project: Project) -> None:
        if not self.has_members:
            self._own.check_writable(project.first)

    def reserve(self) -> None:
        """Mark it as pyfuzz's, before anything else is written to it."""
        if not self.has_members:
            self._own.instance.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def claimed(self, project: Project, embeds: bool) -> Iterator[dict[str, CampaignDirectory]]:
        """Create or reopen each harness's campaign, for this process alone."""
        self.check_writable(project)
        with ExitStack() as stack:
            if project.has_several or self.has_members:
                self.reserve()
                self._members.mkdir(exist_ok=True)
                stack.enter_context(exclusive(self._members, self.root))
                self._list(project)
            places = {name: self._place(name) for name in project.targets}
            for name, place in places.items():
                stack.enter_context(place.claimed(project.targets[name], embeds))
            yield places

    def _place(self, name: str) -> CampaignDirectory:
        return CampaignDirectory(self._members / name) if self.has_members else self._own

    def _list(self, project: Project) -> None:
        """A campaign follows its harness if that gets company, or another name."""
        unlisted = (
            each for each in sorted(self._members.glob("*/")) if each.name not in project.specs
        )
        earlier = [each for each in (self._own, *map(CampaignDirectory, unlisted)) if each.exists()]
        with ExitStack() as locks:
            for each in earlier:
                locks.enter_context(each.locked())
            specs = {name: spec.encode() for name, spec in project.specs.items()}
            manifest = {"version": FORMAT_VERSION, "name": project.name, "targets": specs}
            manifest["errors"] = {name: str(error) for name, error in project.errors.items()}
            write_atomically(self._manifest, json.dumps(manifest, indent=1).encode())
            for each in earlier:
                place = CampaignDirectory(
                    self._members / _name_in(project, each, each is self._own)
                )
                if not place.instance.exists():
                    place.root.mkdir(exist_ok=True)
                    each.instance.rename(place.instance)
        with suppress(OSError):  # It may only have been reserved.
            self._own.instance.rmdir()

    def _read(self) -> _Manifest:
        def decode(stored: dict[str, Any]) -> _Manifest:
            specs = {Path(name).name: TargetSpec.decode(n) for name, n in stored["targets"].items()}
            return _Manifest(str(stored["name"]), specs, dict(stored["errors"]))

        return read_json(self._manifest, FORMAT_VERSION, decode)


def _name_in(project: Project, campaign: CampaignDirectory, is_alone: bool) -> str:
    spec = campaign.spec()
    files = spec.own_files if is_alone else spec.own_files[:1]
    names = [name for name, each in project.specs.items() if each.own_files[0] in files]
    names = names if is_alone or not names[1:] else []  # Several programs have that file.
    names += (file.stem for file in files if is_alone and file.stem in project.specs)
    return next(iter(names), spec.name if is_alone else campaign.root.name)
