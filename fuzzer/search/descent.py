"""Solving comparisons whose operands are computed from the input, not copied from it.

Find the bytes that move each operand, and then keep taking the step that comes nearest. Where
several conditions must hold at once, those that still fail weigh more after each dead end.
"""

from collections.abc import Generator, Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pyfuzz.passes.table import ComparisonKind, Mask, Records
from pyfuzz.search import distances
from pyfuzz.search.state import State

_MAX_PROBED_BYTES, _MAX_FIELD_BYTES = 128, 8
_MAX_CONDITIONS, _MAX_ROUNDS, _MAX_PATIENCE = 40, 70, 256
_MUTANTS, _MAX_GROWTH = 1024, 32

Places = NDArray[np.intp]
Rounds = Iterator[list[bytes]]
"""Each round is a batch or two of the cmplog build, and gives the inputs for the fast build."""


class Descent:
    """One attempt at one comparison. The first, of `effort` 0, looks only at that and is cheap.

    The others also keep the equalities before it, and every second one tries to make them all hold.
    """

    def __init__(
        self, state: State, random: np.random.Generator, data: bytes, site: int, effort: int
    ) -> None:
        self._effort = effort
        self._state, self._cmplog, self._random = state, state.cmplog, random
        self._data, self._target = data, site
        room = len(data) + _MAX_GROWTH
        self._limit = min(room, state.corpus.length_limit.for_parent(room, growth=0))
        self._sites = np.array([site])
        """The conditions: the target first."""
        self._forced: Places = self._sites[:0]
        self._wants_difference = False

    def rounds(self) -> Rounds:
        if self._effort:
            self._choose_conditions()
        is_float = self._cmplog.sites["kind"][self._target] == ComparisonKind.FLOAT
        measures = distances.FOR_INTEGERS[: None if self._effort else 2]
        for start, influence in self._starts():
            if self._effort or 0 < influence.sum() <= _MAX_FIELD_BYTES:
                for measure in [distances.between_floats] if is_float else measures:
                    if (yield from self._descend(start, influence, measure)):
                        return

    def _choose_conditions(self) -> None:
        sites = self._cmplog.sites
        is_equality = (sites["kind"] == ComparisonKind.INTEGER) & (sites["is_equality"] != 0)
        log = self._cmplog.log([self._data], np.append(np.flatnonzero(is_equality), self._target))
        is_equal, is_target = np.equal(*log["operands"].T), log["site"] == self._target
        if not is_target.any() or sites["kind"][self._target] != ComparisonKind.INTEGER:
            return
        self._wants_difference = bool(is_equality[self._target] and is_equal[is_target].all())
        is_single = np.bincount(log["site"])[log["site"]] == 1  # Not one of a loop.
        is_wanted = is_single & (is_equal | (self._effort % 2 == 1))
        chosen = np.flatnonzero(is_wanted[: is_target.argmax()])[-_MAX_CONDITIONS:]
        self._sites = np.append(self._sites, log["site"][chosen])
        # Otherwise an input that breaks one of these would not show the later ones.
        self._forced = log["site"][chosen[is_equal[chosen]]]

    def _starts(self) -> Iterator[tuple[bytes, Mask]]:
        """The input, and a longer one if its value is cut short, each with what its bytes move."""
        data = self._data
        influence, gap = self._probe(data)
        if gap >> 8 * int(influence[:, 0].sum()) and len(data) + _MAX_FIELD_BYTES < self._limit:
            filler = self._random.bytes(_MAX_FIELD_BYTES)
            longer = [data[:at] + filler + data[at:] for at in [*self._places(data), len(data)]]
            # A string before the value may need its terminator first.
            longer += (data + bytes([byte]) + filler for byte in range(256))
            gaps = self._measure([data, *longer], distances.gap)[:, 0]
            if len(moved := np.flatnonzero(np.isfinite(gaps[1:]) & (gaps[1:] != gaps[0]))):
                padded = longer[self._random.choice(moved)]
                yield padded, self._probe(padded)[0]
        yield data, influence

    def _places(self, data: bytes) -> list[int]:
        """The bytes around the two ends, and for a later attempt those around any place."""
        if len(data) <= _MAX_PROBED_BYTES:
            return list(range(len(data)))
        first = self._random.integers(len(data)) if self._effort > 1 else -_MAX_PROBED_BYTES // 4
        return sorted(int(first + step) % len(data) for step in range(_MAX_PROBED_BYTES))

    def _probe(self, data: bytes) -> tuple[Mask, int]:
        """By byte and condition, whether one moves the other. And the target's distance."""
        places = self._places(data)
        probes = [
            data[:at] + bytes([data[at] ^ bits]) + data[at + 1 :]
            for bits in (1, 0x41)
            for at in places
        ]
        log = self._cmplog.log([data, *probes], self._sites, self._forced)
        columns, differences = self._columns(log), np.subtract(*log["operands"].T)
        keys = differences * np.uint64(2 * _MAX_CONDITIONS + 1) + columns.astype(np.uint64)
        is_moved = ~np.isin(keys, keys[log["input"] == 0])
        influence = np.zeros((len(data), len(self._sites)), np.bool_)
        probed = np.array(places * 2, np.intp)[log["input"][is_moved] - 1]
        influence[probed, columns[is_moved]] = True
        own = log[(log["input"] == 0) & (columns == 0)]
        return influence, int(distances.gap(own["operands"], 8).min(initial=2.0**63))

    def _descend(
        self, data: bytes, influence: Mask, measure: distances.Measure
    ) -> Generator[list[bytes], None, bool]:
        """Tells whether all conditions hold in the end."""
        weights = np.ones(len(self._sites))
        patience = min(4 * self._effort * len(self._sites), _MAX_PATIENCE)
        if len(self._sites) == 1 and influence.any():  # Another start is then the better way on.
            patience = min(patience, 1)
        now, is_stuck, dead_ends = self._measure([data], measure)[0], False, 0
        nearest, field = (np.inf, np.inf), self._sites[:0]
        for _ in range(_MAX_ROUNDS * (1 + patience)):
            if not now.any() or not np.isfinite(now).all() or dead_ends > patience:
                break
            failing = self._random.choice(np.flatnonzero(now))
            field = self._field(influence[:, failing])
            gap = np.sqrt(now[failing]) if measure is distances.squared_gap else 0
            if is_blind := not len(field) or (is_stuck and not self._random.integers(6)):
                moves = self._mutants(data)
            else:
                moves = self._each_value(data, field) if is_stuck else _steps(data, field, gap)
            results = self._measure(moves, measure)
            scores = results @ weights
            best = self._random.choice(np.flatnonzero(scores == scores.min()))
            if not scores[best] < now @ weights:
                if is_stuck:
                    weights[now > 0] += 1
                is_stuck, dead_ends = True, dead_ends + 1
                yield []
                continue
            data, now, is_stuck = moves[best], results[best], False
            if is_blind:
                influence = self._probe(data)[0]
            if (progress := (int(np.count_nonzero(now)), now.sum())) < nearest:
                nearest, dead_ends = progress, 0
            yield [data]
        # An ordered comparison changes its result beside the point where its operands are equal.
        yield _steps(data, field[field < len(data)], 1) if len(field) else []
        return not now.any()

    def _measure(self, inputs: list[bytes], measure: distances.Measure) -> NDArray[np.float64]:
        """By input and condition. It is infinite for one that is not reached."""
        log = self._cmplog.log(inputs, self._sites, self._forced)
        columns = self._columns(log)
        found = measure(log["operands"], self._cmplog.sites["width"][log["site"]])
        if self._wants_difference:
            found[columns == 0] = found[columns == 0] == 0
        results = np.full((len(inputs), len(self._sites)), np.inf)
        np.minimum.at(results, (log["input"], columns), found)
        return results

    def _columns(self, log: Records) -> Places:
        columns: Places = self._column_of[log["site"]]
        return columns

    @cached_property
    def _column_of(self) -> Places:
        columns = np.zeros(len(self._cmplog.sites), np.intp)
        columns[self._sites] = range(len(self._sites))
        return columns

    def _field(self, influence: Mask) -> Places:
        places = np.flatnonzero(influence)
        first = self._random.integers(max(1, len(places) - _MAX_FIELD_BYTES + 1))
        return places[first : first + _MAX_FIELD_BYTES]

    def _each_value(self, data: bytes, field: Places) -> list[bytes]:
        places = self._random.permutation(field)[:2].tolist()
        return [data[:at] + bytes([n]) + data[at + 1 :] for at in places for n in range(256)]

    def _mutants(self, data: bytes) -> list[bytes]:
        """For a value that counts or gathers the results of other comparisons."""
        state = self._state
        log = self._cmplog.log_with_strings([data], range(len(self._cmplog.sites)))
        log = log.where(self._random.permutation(len(log.entries))[:_MAX_CONDITIONS])
        edits = state.substitution.edits(data, log, self._limit, _MUTANTS)
        return edits + state.havoc.mutants(data, _MUTANTS, self._limit)


def _steps(data: bytes, field: Places, gap: float) -> list[bytes]:
    """The field with a bit flipped, or a power of two or the gap added or taken, in each order."""
    width = len(field)
    powers = np.uint64(1) << np.arange(8 * width, dtype=np.uint64)
    steps = np.append(powers, np.uint64(min(gap, 2.0**63)))
    copies = np.tile(
        np.frombuffer(data, np.uint8), (min(width, 2), 2 * len(steps) + len(powers), 1)
    )
    for rows, places in zip(copies, (field, field[::-1]), strict=False):
        value = np.uint64(int.from_bytes(rows[0, places].tobytes(), "little"))
        values = np.concatenate([value + steps, value - steps, value ^ powers])
        rows[:, places] = values.astype("<u8").view(np.uint8).reshape(-1, 8)[:, :width]
    return [row.tobytes() for rows in copies for row in rows]
