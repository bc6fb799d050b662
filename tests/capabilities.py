"""Switching parts of the search off, to show that a test depends on them.

The switches reach only the worker in the test's own process.
"""

from dataclasses import replace

from pyfuzz.search import worker
from pyfuzz.search.checksums import Checksums
from pyfuzz.search.descent import Descent
from pyfuzz.search.stages.descent import DescentStage
from pyfuzz.search.state import State
from pyfuzz.search.vocabulary import Vocabulary


def keep_stages(monkeypatch, *names):
    monkeypatch.setattr(worker, "STAGES", [each for each in worker.STAGES if each.name in names])


def no_input_to_state(monkeypatch):
    """The stage still runs, since descent and the checksums work from its logs."""
    monkeypatch.setattr("pyfuzz.search.substitution.write_operands", lambda *_: None)


def no_descent(monkeypatch):
    keep_stages(monkeypatch, *{each.name for each in worker.STAGES} - {DescentStage.name})


def no_checksums(monkeypatch):
    monkeypatch.setattr(Checksums, "look_for", lambda *_: None)


def no_programs_tokens(monkeypatch):
    monkeypatch.setattr(Vocabulary, "weigh", lambda *_: None)


def no_table_values(monkeypatch):
    start = State.start

    def scanning_edges_only(state, executable):
        return start(state, replace(executable, scanned_features=executable.features.edge_features))

    monkeypatch.setattr(State, "start", scanning_edges_only)


def only_first_descents(monkeypatch):
    """Each looks at one comparison alone."""
    monkeypatch.setattr(
        "pyfuzz.search.stages.descent.Descent", lambda *given: Descent(*given[:-1], effort=0)
    )
