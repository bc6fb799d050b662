"""What lcov, AFL++ and Ray expect."""

import re
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from pyfuzz.campaign.afl_sync import AflSync
from pyfuzz.errors import PyfuzzError
from pyfuzz.search.python_mutator import PythonMutator
from tests.project import harness


def test_a_path_with_a_space_leaves_the_kind_alone(project):
    body = "char *volatile row = malloc(1); row[size] = 0; free(row);"
    name = project.write("my dir/my file.c", harness(body))
    run = project.fuzz(name, "-i", project.seeds("", "a"), runs=10, sanitize="address")
    assert run.kinds == ["heap-buffer-overflow"]


def test_lcov_accepts_a_lambda_that_is_never_called(project):
    body = """auto first = [](int n) { return n + 1; };
      auto second = [](int n) {
        return n + 2;
      }; auto third = [] { return 3; };
      if (size > 9) return first(1) + second(2);
      third();"""
    name = project.write("my dir/t.cc", harness(body, "int unused() { return 0; }"))
    project.json("cov", name, "-i", project.seeds("a"), "--lcov", "out.info")
    text = Path("out.info").read_text()
    assert f"SF:{project.root / name}\n" in text
    assert len(re.findall(r"^FNDA:0,.*\{lambda\(", text, re.MULTILINE)) == 2
    if shutil.which("genhtml"):
        subprocess.run(["genhtml", "-q", "--branch-coverage", "out.info", "-o", "html"], check=True)


def test_fuzz_count_sets_the_calls_for_each_input(project):
    project.write("beside.py", "CALLS = 300")
    mutator = """from beside import CALLS
left = 0
def fuzz_count(data):
    global left, chosen
    assert left == 0
    left, chosen = CALLS * (data == b"a"), data
    return left
def fuzz(data, other, max_size):
    global left
    assert left and data == chosen
    left -= 1
    return b"secret" if left == 0 else data
"""
    hashed = "unsigned n = 1; while (size--) n = n * 31 + *data++; if (n == 4276193777u) abort();"
    project.write("t.c", harness(hashed))
    words = "t.c", "--mutator", project.write("m.py", mutator), "-i", project.seeds("a")
    assert project.fuzz(*words, runs=3000).kinds == ["abort"]


def test_a_mutator_is_closed_and_told_what_is_not_called(project):
    code = "def fuzz(*_): pass\ndef describe(limit): pass\ndef deinit(): open('done', 'w').close()"
    with closing(PythonMutator(project.root / project.write("m.py", code), 1)) as mutator:
        assert mutator.notes == ["pyfuzz does not call describe() in m.py."]
    assert Path("done").exists()


def test_secondaries_see_a_main_instance_while_it_runs(tmp_path):
    with closing(AflSync(tmp_path / "queue")):
        assert (tmp_path / "is_main_node").exists()
    assert not (tmp_path / "is_main_node").exists()


def test_a_ray_cluster_of_another_version_is_named(monkeypatch):
    ray = pytest.importorskip("ray")
    from pyfuzz.campaign.cluster import RayLauncher

    def refuse(*_, **__):
        raise RuntimeError("Version mismatch: The cluster was started with:\n    Ray: 2.0.0")

    monkeypatch.setattr(ray, "init", refuse)
    with pytest.raises(PyfuzzError, match=r"Ray: 2\.0\.0\nUse the same versions"):
        RayLauncher("auto", None)
