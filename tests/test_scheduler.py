"""Which corpus entries get the search's time."""

from collections import Counter

import numpy as np
import pytest

from pyfuzz.search import tuning, worker
from pyfuzz.search.corpus import Corpus
from pyfuzz.search.messages import Entry
from pyfuzz.search.rng import seeded
from pyfuzz.search.scheduler import Scheduler
from pyfuzz.search.stages.stage import MutatingStage
from tests.project import harness


class Bench:
    """A scheduler whose entries' mutants each cost as much as the entry."""

    def __init__(self):
        self.corpus, self.rng, self.costs = Corpus(), seeded(1), []
        self.scheduler = Scheduler(self.corpus, feature_count=8)

    def add(self, features, size=1, cost=1000):
        self.costs.append(cost)
        index = self.corpus.add(Entry(bytes(size)), cost)
        self.scheduler.consider(index, np.array(features, np.uint32))

    def picks(self, batches=300):
        counts = np.zeros(len(self.corpus), int)
        for _ in range(batches):
            parents = self.scheduler.pick(self.rng, 256)
            work = np.array(self.costs, np.uint32)[parents]
            self.scheduler.charge(parents, work, np.zeros_like(work), 0)
            counts += np.bincount(parents, minlength=len(counts))
        return counts


@pytest.fixture
def bench():
    return Bench()


def test_the_favoured_are_few_and_cheap_and_have_every_feature(bench):
    bench.add([0, 1, 2], size=100)  # The next is shorter.
    bench.add([0, 1, 2], size=10)
    bench.add([1], size=1)  # The best for its feature, which the one before has anyway.
    bench.add([3], cost=9000)  # The next is quicker.
    bench.add([3])
    bench.add([4], size=500, cost=9000)
    bench.picks(1)
    assert np.flatnonzero(bench.corpus.records["favoured"]).tolist() == [1, 4, 5]


def test_a_favoured_entry_gets_most_of_the_time_but_not_all(bench):
    bench.add([0], size=2)
    bench.add([0], size=1)
    other, favoured = bench.picks()
    assert 0 < 2 * other < favoured


def test_time_is_shared_out_and_not_executions(bench):
    bench.add([0], cost=1000)
    bench.add([1], cost=10_000)
    quick, slow = bench.picks()
    assert quick / slow == pytest.approx(10, rel=0.25)
    assert bench.corpus.records["spent"][1] == 10_000 * bench.corpus.records["mutants"][1]


def test_a_new_entry_catches_up(bench):
    bench.add([0])
    bench.picks()
    bench.add([1])
    old, new = bench.picks(50)
    assert new > 10 * old


def test_an_entry_whose_mutants_fail_gets_less(bench):
    bench.add([0])
    bench.add([1])
    bench.scheduler.penalise(0, tuning.TIMEOUT_COST)
    penalised, other = bench.picks(20)
    assert other > 10 * penalised


def test_a_valuable_feature_earns_its_entry_more(bench):
    bench.add([0])
    bench.add([1])
    bench.scheduler.prefer(np.array([1.0, 20, 0, 0, 0, 0, 0, 0]))
    plain, valuable = bench.picks()
    assert valuable > 1.2 * plain


def test_a_batch_of_slow_parents_is_short(bench):
    bench.add([0], cost=tuning.BATCH_COST)
    assert len(bench.scheduler.pick(bench.rng, 1000)) == tuning.MUTANTS_PER_PICK
    assert len(bench.scheduler.pick(bench.rng, 5)) == 5


UNTAKEN = "".join(f"if (size == {100 + n}) sink = {n};" for n in range(6))
BEHIND = "".join(f"if (data[{n}] == {n}) sink = {n};" for n in range(200))
THREE_WAYS = harness(
    f"""switch (size ? *data : 0) {{
      case 'b': {UNTAKEN} break;
      case 'd': if (size == 999) {{ {BEHIND} }} break;
      case 'm': {"sink = sink + 1;" * 100} break;
    }}""",
    "volatile int sink;",
)


@pytest.mark.parametrize(
    ("schedule", "preferred"),
    [("favoured", None), ("branches", b"b"), ("descendants", b"d"), ("memory", b"m")],
)
def test_each_schedule_prefers_what_it_is_named_for(project, monkeypatch, schedule, preferred):
    picks = Counter()

    class Unchanged(MutatingStage):
        name = "unchanged"

        def fill(self, parents, length_limit):
            inputs = [self.state.corpus[each] for each in parents]
            picks.update(inputs)
            return self.state.runner.channel.load(inputs)

    monkeypatch.setattr(worker, "STAGES", [Unchanged])
    project.write("t.c", THREE_WAYS)
    project.fuzz("t.c", "-i", project.seeds(*"bdm"), "--schedule", schedule, runs=200_000)
    (first, most), (_, second), _ = picks.most_common()
    assert (first if most > 1.15 * second else None) == preferred, picks
