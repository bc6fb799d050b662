"""The numbering of all that a build counts, and the way back to edge IDs."""

import numpy as np
import pytest

from pyfuzz.passes import features as features_module
from pyfuzz.passes.features import MAX_COUNT, FeatureMap
from pyfuzz.passes.table import Domain
from tests.project import harness

NESTED = "if (size > 0) if (size > 1) if (size > 2) sink = 1;"


@pytest.fixture
def target(project):
    return project.target(project.write("t.c", harness(NESTED, "volatile int sink;")))


@pytest.fixture
def features(target):
    """With a domain after the edges."""
    edges = target.fast.features.edge_features
    return FeatureMap(target.fast.table.with_domains({Domain.EDGES: edges, Domain.TABLE_VALUES: 5}))


@pytest.mark.parametrize(("counter_bytes", "start"), [(1, 128), (4, 70)])
def test_domains_follow_one_another_and_an_empty_one_takes_no_room(target, counter_bytes, start):
    table = target.fast.table.with_domains({Domain.EDGES: 70, Domain.TABLE_VALUES: 5})
    features = FeatureMap(table, counter_bytes)
    assert features.domains[Domain.EDGES] == range(70)
    assert not features.domains[Domain.LINES]
    assert features.domains[Domain.TABLE_VALUES] == range(start, start + 5)
    assert len(features) == start + 5


def test_coverage_is_the_domains_that_stand_for_code_or_data(features, monkeypatch):
    edges, values = (list(features.domains[each]) for each in (Domain.EDGES, Domain.TABLE_VALUES))
    assert np.flatnonzero(features.coverage_mask()).tolist() == edges + values
    assert np.flatnonzero(features.coverage_mask(edges_only=True)).tolist() == edges
    monkeypatch.setattr(features_module, "COVERAGE_DOMAINS", (Domain.EDGES,))
    assert np.flatnonzero(features.coverage_mask()).tolist() == edges


def test_counters_and_the_edges_that_they_imply_make_up_all_edges(features):
    counted = np.array(features.domains[Domain.EDGES])
    own, implied = features.edge_ids(counted).tolist(), features.table.implied["edge"].tolist()
    assert implied
    assert sorted(own + implied) == list(range(len(features.table.edges)))
    assert features.edges_taken(counted).all()


def test_other_domains_stand_for_no_edge(features):
    values = np.array(features.domains[Domain.TABLE_VALUES], np.uint32)
    assert not len(features.edge_ids(values))
    assert not features.edges_taken(values).any()
    assert not len(features.edge_counts(values, np.ones_like(values))[0])
    assert not features.by_feature(np.ones(len(features.table.edges)))[values].any()


@pytest.mark.parametrize("hits", [1, 200])
def test_an_implied_edge_counts_as_the_sum_of_its_counters(features, hits):
    counted = np.array(features.domains[Domain.EDGES], np.uint32)
    chains = np.array([features.edges_taken(each[None]) for each in counted])
    edges, counts = features.edge_counts(counted, np.full_like(counted, hits))

    assert chains.sum(axis=0).max() > 1
    assert edges.tolist() == list(range(len(features.table.edges)))
    assert counts.tolist() == np.minimum(hits * chains.sum(axis=0), MAX_COUNT).tolist()
    worth = 2.0 ** np.arange(len(edges))
    assert features.by_feature(worth)[counted].tolist() == (chains @ worth).tolist()
