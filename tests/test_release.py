"""What a release has made still works, with nothing lost. releases/make.py records a release."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.releases.make import HARNESS, PROJECT, TARGET

ARCHIVES = sorted(Path(__file__).with_name("releases").glob("*.tar.xz"))
SOURCES = ("harness.c", "words.c", "include/words.h")
KINDS = ["abort", "heap-buffer-overflow", "leak", "signed-integer-overflow", "timeout"]
HELD_KIND, FIXED_KIND = "fpe", "segv"
STORE = Path("campaign/default")

sources_here_or_gone = pytest.mark.parametrize("sources", ["here", "gone"])


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.split(".")[0])
def unpack(project, request):
    """Gives a function that lays the release's files out, and returns its answers about them."""

    def unpack(sources):
        assert not PROJECT.exists(), f"remove {PROJECT}, whose sources the campaign would use"
        subprocess.run(["tar", "xf", request.param, "--no-same-owner"], check=True)
        if sources == "here":  # As if the campaign had been made in this folder.
            for path in Path().rglob("*.json"):
                path.write_text(path.read_text().replace(str(PROJECT), str(project.root)))
        if sources == "gone":
            for name in SOURCES:
                Path(name).unlink()
        answers = Path("answers.json").read_text()
        return json.loads(answers.replace(f"{PROJECT}/campaign", f"{project.root}/campaign"))

    return unpack


def files(*patterns):
    paths = [path for pattern in patterns for path in STORE.glob(pattern) if path.is_file()]
    assert paths
    return {path: path.read_bytes() for path in paths}


def saved_inputs():
    return files("queue/*", "crashes/*", "hangs/*", "findings/*earlier*/*")


def by_kind(answer):
    return {finding["kind"]: finding for finding in answer["findings"]}


def in_order(findings, key="kind"):
    """A release may have ranked them otherwise."""
    return sorted(findings, key=lambda each: each[key])


def cut_to(new, old):
    """`new` without the keys that `old` lacks, since a later version may say more."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: cut_to(value, old[key]) for key, value in new.items() if key in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(cut_to, new, old, strict=False))
    return new


@sources_here_or_gone
def test_a_campaign_is_listed_as_the_release_listed_it(project, unpack, sources):
    answers, before = unpack(sources), files("**/*")
    status = project.json("status", "campaign")
    findings = project.json("findings", "campaign", "--sarif", "out.sarif")
    report = project.text("findings", "campaign")

    assert (status.status, findings.status, findings.kinds) == (1, 1, KINDS)
    for run, old in ((status, answers["status"]), (findings, answers["findings"])):
        new, old = (n | {"findings": in_order(n["findings"])} for n in (json.loads(run.out), old))
        assert cut_to(new, old) == old
    assert "5 findings, and 1 fixed" in report.out
    assert "sum = data[size];" in report.out
    assert "findings/unexamined" in report.err
    assert files("**/*") == before

    results = json.loads(Path("out.sarif").read_text())["runs"][0]["results"]
    old = answers["sarif"]["runs"][0]["results"]
    if sources == "gone":  # They lay outside the working directory, so their paths are whole.
        old = json.dumps(old).replace(
            '"harness.c", "uriBaseId": "SRCROOT"', f'"file://{PROJECT}/harness.c"'
        )
        old = json.loads(old)
    results, old = in_order(results, "ruleId"), in_order(old, "ruleId")
    assert cut_to(results, old) == old


@pytest.mark.parametrize("sources", ["here", "gone", "moved"])
def test_a_campaign_resumes_with_nothing_lost(project, unpack, sources):
    old = unpack(sources)["status"]
    inputs, plot = saved_inputs(), (STORE / "plot_data").read_text()
    target = [*TARGET, "-o", "campaign", "--timeout", 150] if sources == "moved" else ["campaign"]
    run = project.json("run", *target, "--runs", 300, "--seed", 1, "--max-len", 8)
    status = project.json("status", "campaign")

    assert run.kinds == status.kinds == sorted([*KINDS, HELD_KIND])
    assert saved_inputs().items() >= inputs.items()
    assert not any(STORE.glob("findings/unexamined/*"))
    assert len(Path(by_kind(status)[HELD_KIND]["input"]).read_bytes()) == 40
    for kind, then in by_kind(old).items():
        now = by_kind(status)[kind]
        assert now["count"] >= then["count"]
        assert now["frames"][0]["line"] == then["frames"][0]["line"]
        for key in ("input", "reproducible", "earlier_inputs"):
            assert now[key] == then[key]
    assert status["execs"] >= old["execs"] + 300
    assert status["execs_sanitized"] > old["execs_sanitized"]
    assert status["seconds"] > old["seconds"]
    assert status["edges_covered"] >= old["edges_covered"]
    assert (STORE / "plot_data").read_text().startswith(plot)
    assert "6 findings, and 1 fixed" in project.text("findings", "campaign").out


def test_a_campaign_follows_changes_to_its_sources(project, unpack):
    unpack("here")
    # The first version of the harness has the bug that the campaign holds as fixed.
    project.write("harness.c", HARNESS.replace("sum = data[size];", "sum = 0;"))
    inputs = saved_inputs()
    run = project.json("run", "campaign", "--runs", 0)
    returned = by_kind(run)[FIXED_KIND]

    assert set(run.kinds) == {*KINDS, HELD_KIND, FIXED_KIND} - {"heap-buffer-overflow"}
    assert Path(returned["input"]).name.startswith("id:000000")
    assert returned["count"] > 100
    assert saved_inputs().items() >= inputs.items()


@sources_here_or_gone
def test_a_campaign_replays(project, unpack, sources):
    stateful = by_kind(unpack(sources)["findings"])["abort"]
    inputs = saved_inputs()
    run = project.json("replay", "campaign")

    assert (run.status, run.kinds) == (1, sorted([*KINDS, HELD_KIND]))
    assert {finding["kind"] for finding in run["gone"]} <= {FIXED_KIND}
    assert project.json("replay", "campaign", "-i", stateful["input"]).kinds == ["abort"]
    assert saved_inputs() == inputs


@sources_here_or_gone
def test_a_campaign_is_measured_and_minimized(project, unpack, sources):
    answers, before = unpack(sources), files("**/*")
    cov = project.json("cov", "campaign", "--html", "site", "--lcov", "cov.info")
    cmin = project.json("cmin", "campaign", "--edges-only", "-o", "smallest")
    project.json("tmin", "campaign", "-i", project.write("big", "Overflow"), "-o", "small")

    for key in ("lines", "branches", "functions"):
        assert cov[key] == answers["cov"][key]
    assert any("count_words" in page.read_text() for page in Path("site").rglob("*.html"))
    assert Path("cov.info").read_text().count("SF:") == 2
    for key in ("files_in", "bytes_in", "files_out", "features_lost", "set_aside"):
        assert cmin[key] == answers["cmin"][key]
    assert len(list(Path("smallest").iterdir())) == cmin["files_out"]
    assert Path("small").read_bytes() == b"O"
    assert files("**/*") == before


@pytest.mark.parametrize(
    ("words", "sources"),
    [
        (["built"], "gone"),
        (["built"], "here"),
        (["wrapped"], "gone"),
        (["harness.c", "words.o", "-Iinclude", "-DLONG_INPUT=40"], "here"),
    ],
    ids=["built-gone", "built-here", "pyfuzz-cc-binary", "pyfuzz-cc-object"],
)
def test_a_binary_or_object_is_still_a_target(project, unpack, words, sources):
    answers = unpack(sources)
    seeds = project.seeds("Overflow", "U", "L", "x" * 40, "two words")
    limits = ["--timeout", 150, "--max-len", 8]
    run = project.fuzz(*words, "-i", seeds, *limits, runs=100, sanitize=None)
    lines = {kind: each["frames"][0]["line"] for kind, each in by_kind(run).items()}
    cov = project.json("cov", *words, "-i", STORE / "queue")

    assert HELD_KIND in lines
    for kind in ("heap-buffer-overflow", "signed-integer-overflow", "leak"):
        assert lines[kind] == by_kind(answers["findings"])[kind]["frames"][0]["line"]
    assert run["execs"] >= 100
    assert (cov["lines"], cov["functions"]) == tuple(
        map(answers["cov"].get, ("lines", "functions"))
    )
