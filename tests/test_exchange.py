"""A campaign moves to another machine. `make test-arm` passes these between the two processors."""

import shutil
from pathlib import Path

import pytest

from pyfuzz.passes.processors import PROCESSOR
from tests.processors import OTHER_MACHINE
from tests.project import harness

# Each processor has one bug that the other lacks.
BUGS = harness("""
  if (size != 2) return 0;
  if (data[0] == 'h') return data[size];
  if (data[0] == 'd') return 100 / (data[1] - 'x') > 200;
  if (data[0] == 's' && data[1] == 0xFF && (char)data[1] < 0) abort();
  if (data[0] == 'u' && data[1] == 0xFF && (char)data[1] > 0) abort();""")
SEEDS = b"h.", b"dx", b"s\xff", b"u\xff", b"dy"


@pytest.fixture(scope="module")
def exchange(pytestconfig, tmp_path_factory):
    return Path(pytestconfig.option.exchange or tmp_path_factory.mktemp("exchange"))


def saved_inputs(campaign):
    return {n.relative_to(campaign): n.read_bytes() for n in campaign.glob("default/*/id:*")}


def start(project):
    project.write("t.c", BUGS)
    words = "t.c", "-i", project.seeds(*SEEDS), "--embed-sources"
    return project.fuzz(*words, runs=3000, sanitize="address,undefined")


def test_a_campaign_is_left_for_the_other_processor(project, exchange):
    assert start(project).kinds == ["abort", "fpe", "heap-buffer-overflow"]
    shutil.copytree("out", exchange / PROCESSOR.machine, dirs_exist_ok=True)


def test_the_other_processors_campaign_resumes_with_nothing_lost(project, exchange):
    if not (exchange / OTHER_MACHINE).exists():
        pytest.skip("needs a campaign from the other processor, as in `make test-arm`")
    campaign = Path(shutil.copytree(exchange / OTHER_MACHINE, "out"))
    inputs, found = saved_inputs(campaign), project.json("findings", "out")["findings"]
    project.write("t.c", BUGS)

    run = project.fuzz("t.c", runs=3000, sanitize="address,undefined")

    assert inputs.items() <= saved_inputs(campaign).items()
    assert run.kinds == ["abort", "abort", "fpe", "heap-buffer-overflow"]
    assert {each["id"] for each in found} < {each["id"] for each in run["findings"]}
    assert run.err.count("cannot count as fixed") == 1
    assert project.json("status", "out")["execs"] >= 6000
