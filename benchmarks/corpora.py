"""Large corpora for the suites that minimize and report, made once and cached."""

import hashlib
import random
import tempfile
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from benchmarks.cache import CACHE, cached_directory
from benchmarks.fuzzers.interface import Settings
from benchmarks.fuzzers.pyfuzz import Pyfuzz
from benchmarks.inputs import inputs_in
from benchmarks.pinning import usable_cores
from benchmarks.recipes import Target
from benchmarks.tools import BenchmarkError, announce

CAMPAIGN_TARGETS = ("cjson", "expat", "pcre2")
CAMPAIGN_FILES = 10_000

_CORPORA = CACHE / "corpora"
_RUN_SECONDS = 2
_LONGEST_EDIT_BYTES = 8


def campaign_corpus(target: Target, min_files: int) -> Path:
    """The distinct files of short pyfuzz runs, with as many random seeds as that takes."""

    def fill(directory: Path) -> None:
        settings = Settings(_RUN_SECONDS, usable_cores()[-1], seed=1, sanitize=False)
        Pyfuzz().build(target, settings)
        inputs: set[bytes] = set()
        while len(inputs) < min_files:
            announce(f"Growing a corpus for {target.name}: {len(inputs):,} of {min_files:,} files")
            found = _fuzz(target, settings)
            if found <= inputs:
                raise BenchmarkError(f"pyfuzz finds only {len(inputs):,} inputs for {target.name}")
            inputs |= found
            settings = replace(settings, seed=settings.seed + 1)
        _write(inputs, directory)

    return cached_directory(_CORPORA / f"{target.name}-{min_files}-{target.fingerprint}", fill)


def padded_corpus(corpus: Path, files: int) -> Path:
    """Exactly `files` distinct inputs: the entries of `corpus`, and simple mutations of them."""

    def fill(directory: Path) -> None:
        announce(f"Making a corpus of {files:,} files")
        rng = random.Random(0)
        entries = [path.read_bytes() for path in inputs_in(corpus)[:files]]
        inputs = set(entries)
        while len(inputs) < files:
            inputs.add(_mutate(rng.choice(entries), rng.choice(entries), rng))
        _write(inputs, directory)

    return cached_directory(corpus.with_name(f"{corpus.name}-padded-{files}"), fill)


def _fuzz(target: Target, settings: Settings) -> set[bytes]:
    with tempfile.TemporaryDirectory() as scratch:
        campaign = Pyfuzz().fuzz(target, settings, Path(scratch))
        return {path.read_bytes() for path in inputs_in(campaign.corpus)}


def _mutate(data: bytes, donor: bytes, rng: random.Random) -> bytes:
    """Replace a few bytes of `data` with a few of `donor`. Either piece may be empty."""
    at, source = rng.randint(0, len(data)), rng.randint(0, len(donor))
    removed, added = rng.randint(0, _LONGEST_EDIT_BYTES), rng.randint(0, _LONGEST_EDIT_BYTES)
    return data[:at] + donor[source : source + added] + data[at + removed :]


def _write(inputs: Collection[bytes], directory: Path) -> None:
    for data in inputs:
        (directory / hashlib.sha1(data).hexdigest()).write_bytes(data)
