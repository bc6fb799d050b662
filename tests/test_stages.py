"""A stage is a subclass and an entry in a list. Stages made here feed the search chosen inputs."""

import zlib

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
    assert 0 <= 100_000 * len(steps) - (tuning.FIRST_CREDIT + ends[0] / 2) <= 100_000


def test_an_empty_input_that_fails_while_checksums_are_forced_is_a_finding(project, monkeypatch):
    body = """if (!size) abort();
      if (size >= 8 && *(uint32_t *)data == crc32(data + 4, size - 4)) puts("");"""
    empty = stage_of(lambda state, parent: b"" if state.checksums.sites else parent)
    monkeypatch.setattr(worker, "STAGES", [empty, CmpLogStage])
    monkeypatch.setattr(tuning, "UNFORCED_EVERY", 1 << 30)
    seeds = project.seeds("a", "wrong sum", with_sum(b"right sum"))
    run = project.fuzz(project.write("t.c", harness(body, CRC)), "-i", seeds, runs=5000)
    assert run.kinds == ["abort"]
