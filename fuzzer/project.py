"""A project: the harnesses that one command line names, each a target of its own."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from pyfuzz.compiler.arguments import expand_response_files, join_arguments, parse_arguments
from pyfuzz.compiler.commands import Commands, usable_threads
from pyfuzz.compiler.database_entries import DATABASE, SELECTOR
from pyfuzz.compiler.entry_points import built_programs
from pyfuzz.compiler.gather import Gatherer, Harness
from pyfuzz.compiler.reader import is_program
from pyfuzz.compiler.toolchain import find_toolchain
from pyfuzz.corpus.cases import SEQUENCE
from pyfuzz.corpus.inputs import Warn, find_inputs, numbered, portable_name
from pyfuzz.errors import PyfuzzError
from pyfuzz.progress import SILENT, Progress
from pyfuzz.spec import TargetSpec
from pyfuzz.target import Target


class Project:
    """A harness that fails is set aside, unless it is the last one."""

    def __init__(self, name: str, specs: Mapping[str, TargetSpec], progress: Progress) -> None:
        """`open`, `of` and `load` give it its targets."""
        self.name, self.specs, self.progress = name, dict(specs), progress
        self.targets: dict[str, Target] = {}
        self.errors: dict[str, PyfuzzError] = {}

    @classmethod
    def of(cls, target: Target) -> Project:
        project = cls(target.spec.name, {target.spec.name: target.spec}, target.progress)
        project.load(lambda *_: target)
        return project

    @classmethod
    def open(
        cls,
        spec: TargetSpec,
        progress: Progress = SILENT,
        configure: Callable[[TargetSpec], TargetSpec] = lambda spec: spec,
    ) -> Project:
        """`configure` may change each harness's settings."""
        gatherer = Gatherer(find_toolchain(spec.clang), Commands(progress))
        specs = {name: configure(each) for name, each in _split(spec, gatherer).items()}
        project = cls(spec.name, specs, progress)
        project.load(lambda _, each: Target(each, progress, each.gather(gatherer), len(specs)))
        return project

    @property
    def has_several(self) -> bool:
        return len(self.specs) > 1

    @property
    def first(self) -> Target:
        return next(iter(self.targets.values()))

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys(file for each in self.targets.values() for file in each.files))

    @property
    def texts(self) -> dict[str, bytes]:
        return {n: text for each in self.targets.values() for n, text in each.program.files.items()}

    def load(self, open_target: Callable[[str, TargetSpec], Target]) -> None:
        for name, spec in self.specs.items():
            with self.sparing_others(name):
                self.targets[name] = open_target(name, spec)

    @contextmanager
    def sparing_others(self, name: str) -> Iterator[None]:
        try:
            yield
        except PyfuzzError as error:
            self.fail(name, error)

    def fail(self, name: str, error: PyfuzzError) -> None:
        """An error in shared code is told once."""
        if self.errors.keys() | {name} == self.specs.keys():
            raise error
        twins = [other for other, each in self.errors.items() if str(each) == str(error)]
        self.targets.pop(name, None)
        self.errors[name] = error
        cause = f", as {twins[0]} is." if twins else f". {error}"
        self.progress.note(f"The harness {name} is left out{cause}")

    def build_each(self, build: Callable[[Target], object]) -> None:
        """The first goes alone, since it builds the shared code on all cores."""
        (name, first), *others = self.targets.items()
        with self.sparing_others(name):
            build(first)
        with ThreadPoolExecutor(usable_threads()) as threads:
            futures = {name: threads.submit(build, target) for name, target in others}
            try:
                for name, future in futures.items():
                    with self.sparing_others(name):
                        future.result()
            except BaseException:
                with cancelling(target for _, target in others):
                    threads.shutdown(cancel_futures=True)
                raise

    def route(self, roots: Iterable[Path], warn: Warn) -> dict[str, list[Path]]:
        """Each harness's inputs: those in a folder with its name, and those in no harness's."""
        routed: dict[str, dict[Path, None]] = {name: {} for name in self.specs}
        for root in roots:
            for path in find_inputs([root], warn):
                owner = self._owner(path, root) if self.has_several else None
                for name in [owner] if owner else routed:
                    routed[name][path] = None
        return {name: list(routed[name]) for name in self.targets}

    def _owner(self, path: Path, root: Path) -> str | None:
        """Folders above the root do not count, except a campaign's and a single case's."""
        is_case = path == root or root.suffix == SEQUENCE
        parts = path.parts
        folders = list(parts[max(len(root.parts) - 1 - is_case, 0) : -1])
        triples = zip(parts, parts[1:], parts[2:], strict=False)
        folders += (
            name for above, name, below in triples if (above, below) == ("targets", "default")
        )
        return next((each for each in reversed(folders) if each in self.specs), None)


@contextmanager
def cancelling(targets: Iterable[Target]) -> Iterator[None]:
    """Within this block their builds fail at once."""
    with ExitStack() as stack:
        for target in targets:
            stack.enter_context(target.builder.commands.cancelling())
        yield


def _split(spec: TargetSpec, gatherer: Gatherer) -> dict[str, TargetSpec]:
    """A spec for each harness, which names it first and then all that is shared."""
    arguments = list(parse_arguments(expand_response_files(spec.words, spec.directory)))
    files = {n: spec.directory / (n.value or "") for n in arguments if not n.option}
    folders = [each for each in files.values() if each.is_dir()]
    found = [Harness(each) for each in files.values() if is_program(each)]
    found += (each for folder in folders for each in _harnesses_in(folder, gatherer))
    if not folders and len(found) < 2:
        found = gatherer.harnesses(spec.words, spec.directory)
    own = {each.file.resolve() for each in (*found, *map(Harness, folders))}
    if len(found) < 2 and not folders and own <= {each.resolve() for each in files.values()}:
        return {spec.name: spec}
    shared = join_arguments(n for n in arguments if n not in files or files[n].resolve() not in own)
    spelt = {path: argument.value for argument, path in files.items()}
    return {
        name: replace(
            spec, words=(spelt.get(file) or str(file), *[SELECTOR + group] * bool(group), *shared)
        )
        for name, (file, group) in _named(list(dict.fromkeys(found))).items()
    }


def _harnesses_in(folder: Path, gatherer: Gatherer) -> list[Harness]:
    programs = [str(each) for each in built_programs(folder)]
    if harnesses := gatherer.harnesses(programs, folder):
        return harnesses
    hints = [each for each in (folder / DATABASE, *folder.glob("*/default/..")) if each.exists()]
    advice = f"Try {hints[0].resolve()}." if hints else "Name sources, or build with CC=pyfuzz-cc."
    raise PyfuzzError(
        f"{folder} is not a campaign's directory, and holds no harness that pyfuzz built. {advice}"
    )


def _named(harnesses: Sequence[Harness]) -> dict[str, Harness]:
    """Those that share a name are told apart by their programs, folders, or endings."""
    spellings: list[Callable[[Harness], str]] = [
        lambda each: Path(each.group).stem or each.file.stem,
        lambda each: f"{each.file.parent.name}-{each.file.stem}",
        lambda each: each.file.name,
    ]
    uses = [Counter(map(spell, harnesses)) for spell in spellings]
    named: dict[str, Harness] = {}
    for each in harnesses:
        unique = (
            spell(each) for spell, n in zip(spellings, uses, strict=True) if n[spell(each)] == 1
        )
        names = numbered(portable_name(next(unique, each.file.stem)), "-")
        named[next(name for name in names if name not in named)] = each
    return named
