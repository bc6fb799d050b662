"""A stage is a subclass and an entry in a list. Stages made here feed the search chosen inputs."""

import zlib
from collections import Counter

from pyfuzz.executor.outcome import Status
from pyfuzz.search import tuning, worker
from pyfuzz.search.budget import Pay, Share
from pyfuzz.search.stages.cmplog import CmpLogStage
from pyfuzz.search.stages.stage import MutatingStage, Result, Stage
from tests.project import harness
from tests.test_puzzles import CRC


def stage_of(mutate):
    """`mutate` gets the worker's state and a parent."""

    class Chosen(MutatingStage):
        name = "chosen"

        def fill(self, parents, length_limit):
            mutants = [mutate(self.state, self.state.corpus[each]) for each in parents]
            return self.state.runner.channel.load(mutants)

    return Chosen


def with_sum(data):
    return zlib.crc32(data).to_bytes(4, "little") + data


def test_a_new_stage_runs_and_its_finds_carry_its_name(project, monkeypatch):
    word = b"a long way from the seed"
    body = f'if (crc32(data, size) == {zlib.crc32(word)}u) puts("");'
    monkeypatch.setattr(worker, "STAGES", [*worker.STAGES, stage_of(lambda *_: word)])
    run = project.fuzz(project.write("t.c", harness(body, CRC)))
    finds = project.root.glob("out/default/queue/*,op:chosen")

    assert word in [path.read_bytes() for path in finds]
    assert run["edges_covered"] == run["edges_total"]


def test_a_stage_with_a_fixed_share_hears_of_everything_and_keeps_to_it(project, monkeypatch):
    entries, batches, reviews, steps, ends = [], [], [], [], []

    class Watching(Stage):
        name, share = "watching", Share(0.5, Pay.BY_WORK)

        def step(self):
            steps.append(self.state.budget.spent)
            return Result(cost=100_000)

        def on_entry(self, index, outcome, has_new_feature):
            entries.append(self.state.corpus[index])

        def on_batch(self, parents, outcomes):
            batches.append(len(parents))

        def review(self):
            reviews.append(self.state.budget.spent)

        def finish(self):
            ends.append(self.state.budget.spent)
            return 3 - len(ends)

    monkeypatch.setattr(worker, "STAGES", [*worker.STAGES, Watching])
    project.fuzz(project.write("t.c", harness("crc32(data, size);", CRC)))

    assert entries == project.corpus()
    assert 15_000 < sum(batches) < 20_000
    assert 2 < len(reviews) < len(batches)
    assert len(ends) == 3
    assert 0 <= 100_000 * len(steps) - ends[0] / 2 <= 100_000


def test_an_empty_input_that_fails_while_checksums_are_forced_is_a_finding(project, monkeypatch):
    body = """if (!size) abort();
      if (size >= 8 && *(uint32_t *)data == crc32(data + 4, size - 4)) puts("");"""
    empty = stage_of(lambda state, parent: b"" if state.checksums.sites else parent)
    monkeypatch.setattr(worker, "STAGES", [empty, CmpLogStage])
    monkeypatch.setattr(tuning, "UNFORCED_EVERY", 1 << 30)
    seeds = project.seeds("a", "wrong sum", with_sum(b"right sum"))
    project.write("t.c", harness(body, CRC))
    run = project.fuzz("t.c", "-i", seeds, "--stop-on-finding", runs=5000)
    assert run.kinds == ["abort"]


def test_a_bug_behind_a_wrong_checksum_is_still_found_once_it_is_forced(project, monkeypatch):
    body = """if (size < 8) return 0;
      if (*(uint32_t *)data == crc32(data + 4, size - 4)) puts("");
      else if (size == 777) abort();"""
    wrong = stage_of(lambda state, parent: b"w" * 777 if state.checksums.sites else parent)
    monkeypatch.setattr(worker, "STAGES", [wrong, CmpLogStage])
    seeds = project.seeds("a", "wrong sum", with_sum(b"right sum"))
    project.write("t.c", harness(body, CRC))
    run = project.fuzz("t.c", "-i", seeds, "--max-len", 20, "--stop-on-finding", runs=5000)
    assert run.kinds == ["abort"]


TWO_PARENTS = harness(
    """if (size == 1 && *data == 'a') puts("");
       if (size == 2) putchar(2);
       if (size == 3) abort();"""
)


def test_a_finds_name_gives_its_parent(project, monkeypatch):
    stage = stage_of(lambda _, parent: b"bb" if parent == b"b" else parent)
    monkeypatch.setattr(worker, "STAGES", [stage])
    project.fuzz(project.write("t.c", TWO_PARENTS), "-i", project.seeds("a", "b"), runs=1000)
    (find,) = project.root.glob("out/default/queue/*,op:chosen")
    assert find.name.startswith("id:000002,src:000001,")


def test_a_parent_whose_mutants_crash_is_picked_less(project, monkeypatch):
    picks = Counter()

    def mutate(_, parent):
        picks[parent] += 1
        return b"bbb" if parent == b"b" else parent

    monkeypatch.setattr(worker, "STAGES", [stage_of(mutate)])
    project.fuzz(project.write("t.c", TWO_PARENTS), "-i", project.seeds("a", "b"), runs=3000)
    assert 0 < 10 * picks[b"b"] < picks[b"a"]


def test_after_a_hang_slow_mutants_are_cut_short_but_are_no_findings(project, monkeypatch):
    statuses = []

    class Slow(stage_of(lambda *_: b"slow")):
        def on_batch(self, parents, outcomes):
            statuses.extend(each.status for each in outcomes)

    monkeypatch.setattr(worker, "STAGES", [Slow])
    project.write("t.c", harness("while (size == 2) {} // BUG\nif (size == 4) usleep(50000);"))
    run = project.fuzz("t.c", "-i", project.seeds("a", "ab"), "--timeout", 300, runs=6)

    assert set(statuses) == {Status.TIMEOUT}
    assert [each["frames"][0]["line"] for each in run["findings"]] == [project.line_of("t.c")]


def test_what_a_harness_sets_up_is_not_credited_to_the_first_seed(project, monkeypatch):
    features = []

    class Watching(stage_of(lambda _, parent: parent)):
        def on_entry(self, index, outcome, has_new_feature):
            features.append(outcome.features.tolist())

    monkeypatch.setattr(worker, "STAGES", [Watching])
    project.write("t.c", harness('static int ready;\nif (!ready) ready = puts("") + 1;'))
    run = project.fuzz("t.c", "-i", project.seeds("a", "b"), runs=0)

    assert features == [features[1]] * 2
    assert run["edges_covered"] == run["edges_total"]


def test_a_find_that_is_reported_twice_over_is_stored_once(project, monkeypatch):
    """As when two workers come upon the same features with different inputs."""

    class Twice(stage_of(lambda *_: b"bb")):
        def on_entry(self, index, outcome, has_new_feature):
            if (entry := self.state.corpus.entries[index]).stage == self.name:
                self.state.outbox.report.entries.append(entry._replace(data=b"cc"))

    monkeypatch.setattr(worker, "STAGES", [Twice])
    project.fuzz(project.write("t.c", TWO_PARENTS), "-i", project.seeds("a"), runs=100)
    assert project.corpus() == [b"a", b"bb"]
