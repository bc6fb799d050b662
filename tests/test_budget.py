"""How a worker's work is shared among its stages."""

from collections import Counter

import pytest

from pyfuzz.search import tuning
from pyfuzz.search.budget import Budget, Pay, Share


def spend(budget, costs, rewards=None, steps=4000):
    """Each stage's fraction of the work."""
    spent = Counter()
    for _ in range(steps):
        name = budget.next_stage()
        budget.charge(name, costs[name], (rewards or {}).get(name, 0))
        spent[name] += costs[name]
    return {name: spent[name] / spent.total() for name in costs}


def test_equal_results_leave_the_shares_as_given_whatever_a_step_costs():
    budget = Budget({"large": Share(0.75), "small": Share(0.25)})
    fractions = spend(budget, {"large": 10, "small": 100}, {"large": 0.1, "small": 1})
    assert fractions == pytest.approx({"large": 0.75, "small": 0.25}, abs=0.02)


def test_work_follows_finds_but_a_fruitless_stage_keeps_a_floor():
    budget, costs = Budget({"a": Share(0.5), "b": Share(0.5)}), {"a": 10, "b": 10}
    floor = 0.5 * tuning.STAGE_FLOOR
    assert 0.8 * floor < spend(budget, costs, {"a": 1})["b"] < 1.2 * floor


def test_old_finds_are_forgotten():
    budget, costs = Budget({"a": Share(0.5), "b": Share(0.5)}), {"a": 10, "b": 10}
    spend(budget, costs, {"a": 1}, steps=100 * tuning.BANDIT_MEMORY)
    assert spend(budget, costs, {"b": 1}, steps=20 * tuning.BANDIT_MEMORY)["b"] > 0.7


def test_fixed_shares_earn_by_the_searchs_work_or_time_and_pay_in_the_same_coin():
    budget = Budget(
        {"work": Share(0.1, Pay.BY_WORK), "clock": Share(0.2, Pay.BY_CLOCK), "search": Share(1)}
    )
    first = dict(budget.credits)
    budget.charge("search", 1000, seconds=0.004)
    assert budget.credits == pytest.approx(
        {"work": first["work"] + 100, "clock": first["clock"] + 1e6}, abs=1
    )

    budget.charge("work", 100, seconds=5)
    budget.charge("clock", 999, seconds=0.001)
    assert budget.credits == pytest.approx(first, abs=1)
    assert (budget.spent, budget.next_stage()) == (1000, "search")


def test_an_idle_stage_cannot_save_up_time_without_end():
    budget = Budget({"search": Share(1), "clock": Share(0.5, Pay.BY_CLOCK)})
    for _ in range(100):
        budget.charge("search", 1, seconds=60)
    assert tuning.MAX_TIMED_CREDIT <= budget.credits["clock"] <= 2 * tuning.MAX_TIMED_CREDIT


def test_the_clock_has_no_say_in_the_order_of_the_searching_stages():
    def order(seconds):
        budget = Budget({"a": Share(0.7), "b": Share(0.3), "clock": Share(0.2, Pay.BY_CLOCK)})
        for step in range(200):
            yield (name := budget.next_stage())
            budget.charge(name, 10 + step % 7, step % 3, seconds=seconds * step)
            budget.charge("clock", 0, seconds=seconds)

    assert list(order(0)) == list(order(0.01))
    assert set(order(0)) == {"a", "b"}
