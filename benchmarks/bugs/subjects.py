"""The targets with bugs: real releases, and libraries with the edits listed in planted/."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.bugs import switches
from benchmarks.bugs.dialects import DIALECTS
from benchmarks.bugs.edits import ENCODING, Edit, with_edits
from benchmarks.bugs.sites import possible_edits
from benchmarks.recipes import BUGGY, Target, library_versions, prepare
from benchmarks.tools import BenchmarkError

_LISTS = Path(__file__).resolve().with_name("planted")

PLANTED = {f"{library}-planted": library for library in DIALECTS}
SUBJECTS = (*BUGGY, *PLANTED)


@dataclass(frozen=True)
class Subject:
    target: Target  # What the fuzzers get.
    judged: Target  # The same, with a switch for each edit.
    edits: Sequence[Edit] = ()


def prepare_subject(name: str, without: Collection[str] = ()) -> Subject:
    """`without` names edits to take back."""
    sound = prepare(PLANTED.get(name, name))
    edits = _listed_edits(sound) if name in PLANTED else []
    if unknown := set(without) - {edit.name for edit in edits}:
        raise BenchmarkError(f"{name} has no edit named {', '.join(sorted(unknown))}.")
    if name not in PLANTED:
        return Subject(sound, sound)
    edits = [edit for edit in edits if edit.name not in without]
    return Subject(with_edits(sound, edits), switches.switchable(sound, edits), edits)


def all_edits(sound: Target, seed: int) -> list[Edit]:
    dialect = DIALECTS[sound.name]
    sources = {file: (sound.library / file).read_text(ENCODING) for file in dialect.files}
    return [
        edit
        for file, source in sources.items()
        for edit in possible_edits(file, source, dialect, seed)
    ]


def save_list(library: str, seed: int, edits: Sequence[Edit]) -> None:
    """Names are enough: the seed and the library's source give the rest."""
    names = [edit.name for edit in edits]
    record = {"versions": library_versions(library), "seed": seed, "edits": names}
    (_LISTS / f"{library}.json").write_text(json.dumps(record, indent=2) + "\n")


def _listed_edits(sound: Target) -> list[Edit]:
    record = json.loads((_LISTS / f"{sound.name}.json").read_text())
    by_name = {edit.name: edit for edit in all_edits(sound, record["seed"])}
    if not by_name.keys() >= set(record["edits"]):
        raise BenchmarkError(
            f"The edits of {sound.name} were drawn for {record['versions']}, and do not fit these "
            f"sources. Draw them again with: make bench ARGS='plant --targets {sound.name}'"
        )
    return [by_name[name] for name in record["edits"]]
