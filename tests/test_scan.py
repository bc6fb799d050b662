"""Each vector width of the runtime's scan agrees with a plain model, on maps of any size."""

import ctypes
from pathlib import Path

import numpy as np
import pytest

from pyfuzz import runtime
from pyfuzz.compiler.flags import RUNTIME
from pyfuzz.executor.outcome import BUCKET_FLOORS
from pyfuzz.passes.processors import PROCESSOR
from tests.processors import pick

CHUNK = 64
FLAGS = pick(
    x86_64={"ssse3": "ssse3", "avx2": "avx2", "avx512": "avx512bw"}, aarch64={"neon": "asimd"}
)


class Summary(ctypes.Structure):
    _fields_ = (
        ("path", ctypes.c_uint64),
        *((name, ctypes.c_uint32) for name in ("work", "novelty", "chunks")),
    )


def aligned(size):
    room = np.zeros(size + CHUNK, np.uint8)
    return room[-room.ctypes.data % CHUNK :][:size]


@pytest.mark.parametrize("width", FLAGS)
def test_the_scan_moves_sums_and_judges_every_count(project, width):
    if FLAGS[width] not in Path("/proc/cpuinfo").read_text():
        pytest.skip(f"needs {width}")
    source = runtime.sources(PROCESSOR.machine)[-1]
    code = f'#include "{source}"\nscan_function *chosen = scan_{width};'
    project.clang(*RUNTIME, "-shared", "-fPIC", project.write("scan.c", code), "-o", "scan.so")
    library = ctypes.CDLL(str(project.root / "scan.so"))
    library.pyfuzz_widest_scan()
    scan = ctypes.CFUNCTYPE(Summary, *[ctypes.c_size_t] * 5).in_dll(library, "chosen")

    rng = np.random.default_rng(0)
    for chunks in [*range(1, 50), 511, 512]:
        size = chunks * CHUNK
        live, seen, stash = (aligned(size + 16 * CHUNK) for _ in range(3))
        numbers = np.zeros(chunks + 16, np.uint32)
        live[size:] = 1  # Table features, which this scan is not asked about.
        live[rng.integers(size, size=chunks)] = rng.integers(1, 255, size=chunks)
        seen[:] = rng.integers(256, size=len(seen))
        counts = live[:size].copy()
        buckets = (1 << np.digitize(counts, BUCKET_FLOORS)) >> 1

        summary = scan(
            *(n.ctypes.data for n in (live, seen)),
            chunks,
            *(n.ctypes.data for n in (stash, numbers)),
        )

        moved = np.zeros((chunks, CHUNK), np.uint8)
        moved[numbers[: summary.chunks]] = stash.reshape(-1, CHUNK)[: summary.chunks]
        assert np.array_equal(moved.ravel(), counts)
        assert summary.work == counts.sum()
        assert summary.novelty == np.count_nonzero(buckets & ~seen[:size])
        assert not live[:size].any()
        assert live[size:].all()
