"""Getting past checksums.

Once a comparison is known to be a checksum's, the fast build lets it pass, so that mutants run at
full speed. What they find is then repaired from the logged operands, and counts only if it works
on the unchanged program.
"""

from collections import Counter
from typing import Literal, NamedTuple

import numpy as np

from pyfuzz.passes.table import Records
from pyfuzz.search.cmplog import CmpLog

_SMALLEST_SUM = 256
_MAX_TRIALS = 3
_PROBES = 64
_MIN_DISTINCT_SUMS = 3
_MAX_REPAIR_ROUNDS = 6
_MAX_NET_FAILURES = 200


class _Form(NamedTuple):
    """How the input holds the sum."""

    side: int
    width: int
    order: Literal["little", "big"]

    def encode(self, value: int) -> bytes:
        return (value % (1 << 8 * self.width)).to_bytes(self.width, self.order)


def _with_sums(data: bytes, checks: list[tuple[_Form, list[int]]]) -> bytes | None:
    """Replace each stored sum with the computed one. None if the input does not hold one."""
    at = 0
    for form, pair in checks:
        stored, computed = form.encode(pair[form.side]), form.encode(pair[1 - form.side])
        # Sums are checked in the order in which they stand, which tells equal ones apart.
        at = data.find(stored, at) if stored in data[at:] else data.rfind(stored)
        if at < 0:
            return None
        data = data[:at] + computed + data[at + form.width :]
        at += form.width
    return data


class Checksums:
    def __init__(self, cmplog: CmpLog) -> None:
        self._cmplog = cmplog
        self._forms: dict[int, _Form] = {}
        self._trials: Counter[int] = Counter()
        self._net_failures = 0

    @property
    def sites(self) -> list[int]:
        return list(self._forms)

    def using(self, cmplog: CmpLog) -> Checksums:
        """A copy whose repairs leave this one, and so the search, as it is."""
        copy = Checksums(cmplog)
        copy._forms = dict(self._forms)
        return copy

    def look_for(self, data: bytes, log: Records) -> None:
        """Test each comparison that this input passes with a value that it holds."""
        operands = log["operands"]
        passed = (operands[:, 0] == operands[:, 1]) & (operands[:, 0] >= _SMALLEST_SUM)
        passed &= self._cmplog.sites["may_be_checksum"][log["site"]] != 0
        for site, value in zip(
            log["site"][passed].tolist(), operands[passed, 0].tolist(), strict=True
        ):
            if site not in self._forms and self._trials[site] < _MAX_TRIALS:
                width = max(2, 1 << (-(-value.bit_length() // 8) - 1).bit_length())
                for form in (_Form(0, width, "big"), _Form(0, width, "little")):
                    if site not in self._forms and form.encode(value) in data:
                        self._try_out(data, site, value, form)

    def repair(self, data: bytes) -> bytes | None:
        return self.repair_all([data])[0]

    def repair_all(self, inputs: list[bytes]) -> list[bytes | None]:
        """Write the true sums. An inner sum changes the outer ones, so this takes rounds."""
        if not (self._forms and inputs):
            return list(inputs)
        results: list[bytes | None] = [None] * len(inputs)
        pending = list(enumerate(inputs))
        for _ in range(_MAX_REPAIR_ROUNDS):
            log = self._cmplog.log([n for _, n in pending], np.array(self.sites), forced=self.sites)
            checks: list[list[tuple[_Form, list[int]]]] = [[] for _ in pending]
            rows = log["input"].tolist(), log["site"].tolist(), log["operands"].tolist()
            for place, site, pair in zip(*rows, strict=True):
                checks[place].append((self._forms[site], pair))
            changed = []
            for (index, data), own in zip(pending, checks, strict=True):
                if (repaired := _with_sums(data, own)) == data:
                    results[index] = data
                elif repaired is not None:
                    changed.append((index, repaired))
            if not (pending := changed):
                break
        for result in results:
            if result is not None:
                self._net_failures = max(0, self._net_failures - 1)
            elif self._forms:
                self._count_failure()
        return results

    def _count_failure(self) -> None:
        self._net_failures += 1
        if self._net_failures > _MAX_NET_FAILURES:  # The latest site is the least proven.
            self._trials[self._forms.popitem()[0]] = _MAX_TRIALS
            self._net_failures = 0

    def _try_out(self, data: bytes, site: int, value: int, form: _Form) -> None:
        """A checksum's computed side moves with other bytes, to values not in the input."""
        self._trials[site] += 1
        start = data.index(form.encode(value))
        near = sorted(range(len(data)), key=lambda at: abs(at - start))
        places = [at for at in near if not start <= at < start + form.width][:_PROBES]
        probes = [
            data[:at] + bytes([data[at] ^ bit]) + data[at + 1 :] for at in places for bit in (1, 4)
        ]
        if not probes:
            return
        log = self._cmplog.log(probes, np.array([site]), forced=self.sites)
        for side in (0, 1):
            sums = {
                pair[1 - side]: probes[index]
                for index, pair in zip(log["input"].tolist(), log["operands"].tolist(), strict=True)
                if pair[side] == value and form.encode(pair[1 - side]) not in probes[index]
            }
            if len(sums) >= _MIN_DISTINCT_SUMS and self._is_in_order(site, value, form, sums):
                self._forms[site] = form._replace(side=side)

    def _is_in_order(self, site: int, value: int, form: _Form, sums: dict[int, bytes]) -> bool:
        """A value such as 0xFFFFFFFF does not show its byte order, so other sums are tried."""
        stored = form.encode(value)
        if stored != stored[::-1]:
            return True
        trials = [probe.replace(stored, form.encode(each), 1) for each, probe in sums.items()]
        log = self._cmplog.log(trials, np.array([site]), forced=self.sites)
        operands = log["operands"]
        is_passed = (operands[:, 0] == operands[:, 1]) & (operands[:, 0] != value)
        return len(set(log["input"][is_passed])) > len(trials) // 2
