"""Ray's local multi-node cluster.

Even with its usage statistics off, a Ray node looks for a cloud's metadata service. So the cluster
runs only in a network namespace that has nothing but loopback.
"""

import json
import os
import socket
import subprocess
import sys

import pytest

from pyfuzz.search.messages import Request
from tests.processors import OTHER_MACHINE
from tests.project import harness, wait_until
from tests.test_campaigns import ENDLESS, saved, start, status

ISOLATED = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
]


@pytest.mark.slow
def test_on_a_cluster_of_its_own(tmp_path):
    pytest.importorskip("ray")
    if subprocess.run(["env", *ISOLATED, "true"], capture_output=True).returncode != 0:
        pytest.skip("needs unshare, ip and user namespaces")
    inner = [sys.executable, "-m", "pytest", "-q", f"{__file__}::test_nodes_may_join_and_be_killed"]
    environment = {key: value for key, value in os.environ.items() if "XDIST" not in key}
    environment["HOME"] = str(tmp_path)
    run = subprocess.run([*ISOLATED, *inner], env=environment, capture_output=True, text=True)
    assert "1 passed" in run.stdout, run.stdout + run.stderr


@pytest.fixture
def cluster(monkeypatch):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("runs inside test_on_a_cluster_of_its_own")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Makes Ray use only loopback.
    utilities = pytest.importorskip("ray.cluster_utils")
    nodes = utilities.Cluster()
    nodes.add = lambda cores, **more: nodes.add_node(
        num_cpus=cores,
        num_gpus=0,
        node_ip_address="127.0.0.1",
        object_store_memory=80 << 20,
        **more,
    )
    nodes.add(0, include_dashboard=False)
    yield nodes
    nodes.shutdown()


def test_nodes_may_join_and_be_killed(project, cluster):
    def workers_are(count, campaign="out"):
        stats = project.root / campaign / "default/fuzzer_stats"
        return lambda: stats.exists() and f"workers           : {count}" in stats.read_text()

    project.write("t.c", ENDLESS)
    first = cluster.add(1)
    with start(project, "--ray", cluster.address) as process:
        try:
            wait_until(workers_are(2), 120)
            wait_until(lambda: len(status(project)["findings"]) == 2)
            before = saved(project)
            cluster.remove_node(first, allow_graceful=False)
            wait_until(workers_are(1), 120)
            cluster.add(1)
            wait_until(workers_are(2), 120)
        finally:
            process.terminate()
        out, _ = process.communicate()
    assert len(json.loads(out)["findings"]) == 2
    assert before.keys() <= saved(project).keys()

    project.write("u.c", harness("if (size > 2 && data[2] == 'U') abort();"))
    with project.spawn(
        "run", "t.c", "u.c", "-o", "both", "--ray", cluster.address, "--json"
    ) as process:
        try:
            wait_until(workers_are(2, "both/targets/u"), 120)
            wait_until(lambda: len(project.json("status", "both")["findings"]) == 4)
        finally:
            process.terminate()
        out, err = process.communicate()
    assert ([each["name"] for each in json.loads(out)["targets"]], "died" in err) == (
        ["t", "u"],
        False,
    )


def test_without_the_extra_the_error_says_how_to_get_it(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.delitem(sys.modules, "pyfuzz.campaign.cluster", raising=False)
    assert "[cluster]" in project.fuzz(project.write("t.c", ENDLESS), "--ray", "auto")["error"]


def test_a_node_with_another_processor_says_so():
    pytest.importorskip("ray")
    from pyfuzz.campaign.cluster import RemoteWorker

    assert "another processor" in str(RemoteWorker(OTHER_MACHINE).work(Request()))
