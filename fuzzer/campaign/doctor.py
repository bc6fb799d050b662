"""Checking a toolchain by building and running a probe."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from pyfuzz.campaign.local import usable_cores
from pyfuzz.compiler.toolchain import Toolchain, install_advice
from pyfuzz.corpus.cases import Case
from pyfuzz.errors import PyfuzzError
from pyfuzz.progress import Progress
from pyfuzz.spec import TargetSpec
from pyfuzz.target import Target
from pyfuzz.triage.reproducer import Reproducer

_PROBE = Path(__file__).with_name("probe.cpp")


def check_toolchain(toolchain: Toolchain, progress: Progress) -> Iterator[str]:
    """Yields what works, and raises at the first thing that does not."""
    try:
        target = Target(TargetSpec((str(_PROBE),), clang=str(toolchain.clang)), progress)
        with target.fast_executor() as executor:
            if executor.run(b"").edges.tolist() == executor.run(b"?").edges.tolist():
                raise PyfuzzError("The probe's edges were not counted.")
        yield "a C++ probe builds, runs, and counts its edges"
        with closing(Reproducer(target)) as reproducer:
            clean, faults = (reproducer.examine(Case(data)).faults for data in (b"?", b"!"))
        if clean or [frame.file for fault in faults for frame in fault.frames[:1]] != [str(_PROBE)]:
            raise PyfuzzError(f"The sanitizers misjudged the probe: {clean or faults}")
        yield "the sanitizers find its bug, and name its line"
    except PyfuzzError as error:
        raise PyfuzzError(f"{error}\n{install_advice(toolchain.version)}") from error
    progress.stage("Compiling the mutators")
    from pyfuzz.search.kernels import load_kernels  # Other commands must not wait for numba.

    load_kernels(usable_cores())
    yield "the mutators are compiled"
