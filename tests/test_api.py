import subprocess
import sys

import numpy as np
import pytest

import pyfuzz
from tests.project import harness


def test_the_whole_round(project):
    project.write("t.c", harness("if (size > 1 && data[0] == 'a') return data[size];"))
    target = pyfuzz.build("t.c")

    short, long = (pyfuzz.run_input(target, data) for data in (b"", b"bb"))
    assert short.status is pyfuzz.Status.OK
    assert np.flatnonzero(short.map).tolist() != np.flatnonzero(long.map).tolist()
    assert [fault.kind for fault in pyfuzz.check_input(target, b"ab")] == ["heap-buffer-overflow"]
    assert pyfuzz.minimize(target, b"a" * 99)[0] == b"a0"

    result = pyfuzz.fuzz(target, "out", pyfuzz.CampaignOptions(runs=5000, seed=1))
    assert (result.stats.execs, len(result.findings)) == (5000, 1)
    assert len(pyfuzz.minimize_corpus(target, ["out"]).kept) == 2
    assert pyfuzz.coverage(target, ["out"]).ratios()["functions"] == (1, 1)


def test_errors_are_exceptions(project):
    with pytest.raises(pyfuzz.PyfuzzError, match="undeclared"):
        pyfuzz.build(project.write("t.c", "int main() { return x; }"))


@pytest.mark.parametrize("module", ["pyfuzz.compiler.wrapper", "pyfuzz.cli.main"])
def test_starting_up_loads_nothing_heavy(module):
    code = (
        f"import sys, {module}; print(*{{'numpy', 'numba', 'rich', 'llvmlite'}} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""
