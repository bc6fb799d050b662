"""The peers' curves, which are expensive and do not change when pyfuzz does."""

import json
from dataclasses import asdict, replace
from pathlib import Path

from benchmarks import judge
from benchmarks.cache import CACHE, digest
from benchmarks.curves import Curve, checkpoints
from benchmarks.fuzzers.interface import Fuzzer, Settings
from benchmarks.recipes import Target


def path_for(fuzzer: Fuzzer, target: Target, seed: int, seconds: int) -> Path:
    key = digest(
        fuzzer.version(),
        judge.version(),
        target.fingerprint,
        str(Settings.max_length),
        *(f"{time:.3f}" for time in checkpoints(seconds)),
    )
    name = f"{target.name}-{fuzzer.name}-{seconds}s-seed{seed}-{key}.json"
    return CACHE / "curves" / name


def load(path: Path) -> Curve:
    return replace(Curve(**json.loads(path.read_text())), reused=True)


def store(curve: Curve, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(asdict(curve)))
    draft.replace(path)
