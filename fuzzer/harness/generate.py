"""From a library to its harnesses."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from pyfuzz.corpus.inputs import read_inputs
from pyfuzz.harness.library import Library, read_library
from pyfuzz.harness.lifecycle import is_releaser
from pyfuzz.harness.mending import Blame
from pyfuzz.harness.model import Function
from pyfuzz.harness.plan import Plan
from pyfuzz.harness.planner import Candidate, Planner
from pyfuzz.harness.selection import Selection
from pyfuzz.harness.trial import Trial
from pyfuzz.target import Target
from pyfuzz.triage.fault import Fault

_MAX_SEEDS, _MAX_SEED_BYTES = 16, 1 << 16


class Dropped(NamedTuple):
    """A call that failed on nearly every input. It may have met a shallow bug."""

    function: str
    data: bytes
    fault: Fault


@dataclass(frozen=True)
class Generation:
    library: Library
    plans: list[Plan]
    skipped: dict[str, str]
    """For each public function that no harness calls, the rest of a sentence that starts "it"."""
    dropped: list[Dropped]


def generate(
    target: Target, headers: Sequence[Path] = (), seeds: Sequence[Path] = ()
) -> Generation:
    """`headers` are the public ones. Seeds let the trials get to what follows a success."""
    library = read_library(target, headers)
    planner = Planner(library.api)
    candidates, reasons = planner.candidates(), planner.obstacles
    with ExitStack() as resources:
        trial = Trial(target, library, resources)
        selection = Selection(trial, sample_seeds(seeds), target.progress)
        plans = selection.choose(_built(trial, candidates, reasons))
        dropped = [_dropped(each, trial) for each in selection.dropped]
    called = {function.name for plan in plans for function in plan.functions}
    reasons |= selection.reasons
    reasons |= {
        n.call.function: f"fails as pyfuzz calls it ({n.fault.kind})" for n in selection.dropped
    }
    skipped: dict[str, str] = {}
    for function in sorted(library.api.functions, key=lambda each: each not in reasons):
        if function.name not in called:
            usual = _usual_reason(function, planner)
            skipped.setdefault(function.name, function.obstacle or reasons.get(function, usual))
    distinct = {each.function: each for each in reversed(dropped) if each.function not in called}
    return Generation(library, plans, dict(sorted(skipped.items())), sorted(distinct.values()))


def sample_seeds(paths: Sequence[Path]) -> list[bytes]:
    sample = read_inputs(paths[:: len(paths) // _MAX_SEEDS + 1], lambda _: None)
    return [each.data for each in sample if len(each.data) <= _MAX_SEED_BYTES]


def _built(
    trial: Trial, candidates: list[Candidate], reasons: dict[Function, str]
) -> list[Candidate]:
    """Builds the trial program, without the calls that the compiler or the linker refuses."""
    while candidates and (refused := trial.build([each.plan for each in candidates])):
        reasons |= {call.function: f"does not build: {error}" for call, error in refused.items()}
        candidates = [each for each in candidates if each.plan.remove(refused.keys())]
    return candidates


def _dropped(misuse: Blame, trial: Trial) -> Dropped:
    """The trial program's own frames mean nothing to the user."""
    stacks: dict[str, Any] = {
        name: tuple(each for each in getattr(misuse.fault, name) if not trial.is_own(each.file))
        for name in ("frames", "allocated", "freed")
    }
    return Dropped(misuse.call.function.name, misuse.data, replace(misuse.fault, **stacks))


def _usual_reason(function: Function, planner: Planner) -> str:
    if is_releaser(function):
        return "releases something that no harness makes"
    if planner.cycles.inputs.get(function):
        return "reaches less code than the candidates that were tried"
    if any(each.type.referent.record for each in function.parameters):
        return "takes no bytes, and is not among the calls that follow the input"
    return "takes no bytes"
