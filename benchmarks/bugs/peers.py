"""The peers with ASan, going on past every failure. Their trials are cached."""

import re
import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from benchmarks.binaries import build_binary, build_helper, build_seconds
from benchmarks.bugs.trials import Trial
from benchmarks.cache import CACHE, cached_directory, digest
from benchmarks.clang import find_clang
from benchmarks.fuzzers import aflplusplus
from benchmarks.fuzzers.interface import Settings
from benchmarks.fuzzers.libfuzzer import LibFuzzer
from benchmarks.inputs import seconds_to_write
from benchmarks.pinning import run_pinned
from benchmarks.recipes import Target
from benchmarks.tools import BenchmarkError, announce

_SURVIVE = Path(__file__).resolve().with_name("survive.c")
_MEMORY_MB = 2048
# Nothing reads these reports, so they need no names, and no stacks of allocations.
_ASAN_OPTIONS = (
    "symbolize=0:malloc_context_size=0:detect_leaks=0:handle_abort=1"
    f":max_allocation_size_mb={_MEMORY_MB}"
)
_ANY_STATUS = range(-64, 256)


class Peer(Protocol):
    name: str

    def version(self) -> str: ...

    def build(self, target: Target) -> list[Path]:
        """The binaries that a run needs."""

    def hunt(self, target: Target, settings: Settings, directory: Path) -> Trial: ...


class LibFuzzerPeer:
    def __init__(self, *, value_profile: bool) -> None:
        self.name = LibFuzzer(value_profile=value_profile).name
        self._value_profile = value_profile

    def version(self) -> str:
        return LibFuzzer().version()

    def build(self, target: Target) -> list[Path]:
        diverted = re.findall(r"^DIVERT\((\w+)\)", _SURVIVE.read_text(), re.MULTILINE)
        flags = [
            *("-O2", "-fsanitize=fuzzer,address", str(build_helper(_SURVIVE, ".o", ["-c"]))),
            *(f"-Wl,--wrap={name}" for name in ("LLVMFuzzerTestOneInput", *diverted)),
        ]
        return [build_binary(target, "libfuzzer-asan", find_clang().path, flags)]

    def hunt(self, target: Target, settings: Settings, directory: Path) -> Trial:
        """Starts it again after each failure that ends it: a hang, or too much memory."""
        (binary,) = self.build(target)
        shutil.copytree(target.seeds, directory / "corpus", copy_function=shutil.copyfile)
        (directory / "crashes").mkdir()
        started_at = time.time()
        executions = starts = 0
        while (left := started_at + settings.seconds - time.time()) > 0:
            command: list[str | Path] = [
                # Its own limit is in whole seconds. On SIGINT it prints its figures and ends.
                *("timeout", "--foreground", "--signal=INT", "--kill-after=2", f"{left + 0.01}"),
                binary,
                f"-seed={settings.seed + 1000 * starts}",
                f"-max_len={settings.max_length}",
                f"-use_value_profile={self._value_profile:d}",
                f"-rss_limit_mb={_MEMORY_MB}",
                *("-timeout=1", "-detect_leaks=0", "-verbosity=0", "-print_funcs=0"),
                *("-print_final_stats=1", "-artifact_prefix=crashes/", "-close_fd_mask=3"),
                "corpus",
            ]
            env = {"ASAN_OPTIONS": _ASAN_OPTIONS}
            log = run_pinned(command, settings.core, directory, env=env, statuses=_ANY_STATUS)
            counted = re.search(r"stat::number_of_executed_units: *(\d+)", log.stderr)
            executions += int(counted[1]) if counted else 0
            starts += 1
        if not executions:
            raise BenchmarkError(f"libFuzzer ran nothing on {target.name}:\n{log.stderr}")
        seconds = time.time() - started_at
        crashes = _crashes_in(directory, "crashes", ("timeout-", "oom-", "slow-"), started_at)
        return Trial(crashes, executions / seconds)


class AflPeer:
    name = aflplusplus.AflPlusPlus.name

    def version(self) -> str:
        return aflplusplus.AflPlusPlus().version()

    def build(self, target: Target) -> list[Path]:
        return [aflplusplus.asan_binary(target), aflplusplus.cmplog_binary(target)]

    def hunt(self, target: Target, settings: Settings, directory: Path) -> Trial:
        self.build(target)
        started_at = time.time()
        fuzzer = aflplusplus.AflPlusPlus(asan_only=True)
        campaign = fuzzer.fuzz(target, replace(settings, sanitize=True), directory)
        crashes = _crashes_in(directory, "out/default/crashes", ("README",), started_at)
        return Trial(crashes, campaign.executions_per_second)


PEERS: dict[str, Peer] = {
    peer.name: peer
    for peer in (LibFuzzerPeer(value_profile=False), LibFuzzerPeer(value_profile=True), AflPeer())
}


def trial_directory(peer: Peer, target: Target, settings: Settings) -> Path:
    key = digest(peer.version(), target.fingerprint, str(settings.max_length))
    name = f"{target.name}-{peer.name}-{settings.seconds}s-seed{settings.seed}-{key}"
    return CACHE / "trials" / name


def cached_trial(peer: Peer, target: Target, settings: Settings) -> Path:
    """The directory of the trial, which is run unless it is in the cache."""

    def hunt(directory: Path) -> None:
        seconds = sum(map(build_seconds, peer.build(target)))
        announce(f"Fuzzing {target.name} with {peer.name}, seed {settings.seed}")
        replace(peer.hunt(target, settings, directory), build_seconds=seconds).save(directory)

    return cached_directory(trial_directory(peer, target, settings), hunt)


def _crashes_in(
    directory: Path, folder: str, other_prefixes: tuple[str, ...], started_at: float
) -> dict[str, float]:
    return {
        f"{folder}/{path.name}": seconds
        for path, seconds in seconds_to_write(directory / folder, started_at).items()
        if not path.name.startswith(other_prefixes)
    }
