"""The peers' curves, which are expensive and do not change when pyfuzz does."""

import json
from dataclasses import asdict, replace
from pathlib import Path

from benchmarks import judge
from benchmarks.cache import CACHE, digest
from benchmarks.curves import Curve, checkpoints
from benchmarks.fuzzers.interface import Fuzzer, Settings
from benchmarks.recipes import Target

_KEPT = Path(__file__).resolve().with_name("kept")
"""Runs that are too long to make again, and so are committed."""


def path_for(fuzzer: Fuzzer, target: Target, settings: Settings) -> Path:
    key = digest(
        fuzzer.version(),
        judge.version(),
        target.fingerprint,
        str(settings.max_length),
        *(f"{time:.3f}" for time in checkpoints(settings.seconds)),
    )
    label = f"{fuzzer.name}-dictionary" if settings.dictionary else fuzzer.name
    name = f"{target.name}-{label}-{settings.seconds}s-seed{settings.seed}-{key}.json"
    return _KEPT / name if (_KEPT / name).exists() else CACHE / "curves" / name


def load(path: Path) -> Curve:
    return replace(Curve(**json.loads(path.read_text())), reused=True)


def store(curve: Curve, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(asdict(curve)))
    draft.replace(path)
