"""The shared memory of runtime/channel.h, as numpy arrays."""

import mmap
import os
from bisect import bisect
from collections.abc import Sequence, Sized
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyfuzz.corpus.inputs import MAX_INPUT_BYTES
from pyfuzz.executor.native import ffi, lib
from pyfuzz.executor.outcome import Outcome, Status
from pyfuzz.memory_file import memory_file
from pyfuzz.passes.features import FeatureMap
from pyfuzz.passes.processors import PROCESSOR


def _record_type(name: str) -> np.dtype[np.void]:
    """A C structure of unsigned integers and arrays of them, for numpy."""

    def described(member: Any, shape: tuple[int, ...] = ()) -> tuple[str, tuple[int, ...]]:
        if member.kind == "array":
            return described(member.item, (*shape, member.length))
        return f"u{ffi.sizeof(member)}", shape

    fields = [(key, *described(each.type)) for key, each in ffi.typeof(name).fields]
    return np.dtype(fields, align=True)


MAX_BATCH: int = lib.MAX_BATCH - 1
"""One report is spare, since a child that is killed while it reports may leave two."""

COMPARISON = _record_type("struct comparison")

_MIN_HITS_CAPACITY = 1 << 18
_LOAD_BYTES = 4 << 20
_HEADER_BYTES = ffi.sizeof("struct channel")


class Reports(NamedTuple):
    records: NDArray[np.void]
    hits: NDArray[np.uint32]
    """Rows of a feature and its count. A record has those from its `hits_start` to `hits_end`."""


class Channel:
    def __init__(self, counter_count: int, counter_bytes: int, flag_count: int) -> None:
        hits_capacity = _MIN_HITS_CAPACITY + 2 * counter_count
        map_bytes = counter_count * counter_bytes + 1
        sizes = {
            "counters": map_bytes,
            "startup": map_bytes,
            "seen": map_bytes,
            "failed_seen": map_bytes,
            "oversized_seen": map_bytes,
            "cleanest": map_bytes,
            "state": map_bytes,
            "meters": PROCESSOR.max_page_bytes,
            "stash": 2 * _whole_pages(map_bytes),
            "hits": (hits_capacity + 1) * ffi.sizeof("struct hit"),
            "flags": flag_count,
            "comparisons": lib.MAX_COMPARISONS * COMPARISON.itemsize,
            "strings": lib.STRINGS_CAPACITY,
            "mutation": lib.MAX_MUTATION,
            "data": MAX_INPUT_BYTES,
        }
        *starts, end = accumulate(map(_whole_pages, (_HEADER_BYTES, *sizes.values())))
        offsets = dict(zip(sizes, starts, strict=True))
        self._data_offset = offsets["data"]
        self._layout = {f"{name}_offset": start for name, start in offsets.items()}
        self._layout |= {"counter_count": counter_count, "counter_bytes": counter_bytes}
        self._layout |= {"flag_count": flag_count, "hits_capacity": hits_capacity}

        # Pages take no memory until they are touched, and the file goes with its last user.
        self.descriptor = memory_file("pyfuzz")
        os.ftruncate(self.descriptor, end)
        self._memory = mmap.mmap(self.descriptor, end)
        self.header: Any = ffi.cast("struct channel *", ffi.from_buffer(self._memory))

        def region(name: str, dtype: Any, count: int) -> NDArray[Any]:
            return np.frombuffer(self._memory, dtype, count, offsets[name])

        self.counters = region("counters", f"u{counter_bytes}", counter_count)
        self.startup = region("startup", f"u{counter_bytes}", counter_count)
        self.seen: NDArray[np.uint8] = region("seen", np.uint8, counter_count)
        self.data: NDArray[np.uint8] = region("data", np.uint8, MAX_INPUT_BYTES)
        self.mutation: NDArray[np.uint8] = region("mutation", np.uint8, lib.MAX_MUTATION)
        self._flags, self._has_flags = region("flags", np.uint8, flag_count), False
        self._comparisons = region("comparisons", COMPARISON, lib.MAX_COMPARISONS)
        self._strings = region("strings", np.uint8, lib.STRINGS_CAPACITY)
        self._hits = region("hits", np.uint32, 2 * hits_capacity).reshape(-1, 2)
        self.offsets: NDArray[np.uint32] = _view(self.header.offsets, np.uint32)
        self.sizes: NDArray[np.uint32] = _view(self.header.sizes, np.uint32)
        self.paths: NDArray[np.uint64] = _view(self.header.paths, np.uint64)
        self.novelty: NDArray[np.uint32] = _view(self.header.novelty, np.uint32)
        self.readings = _view(self.header.readings, _record_type("struct reading"))
        self._reports = _view(self.header.reports, _record_type("struct report"))
        self.failure_sites = _view(self.header.failure_sites, _record_type("struct failure_site"))
        self.unfreed: NDArray[np.int32] = _view(self.header.unfreed, np.int32)

    def configure(self, **settings: object) -> None:
        for name, value in {**self._layout, "data_capacity": MAX_INPUT_BYTES, **settings}.items():
            setattr(self.header, name, value)

    def load(self, inputs: Sequence[bytes]) -> int:
        """Copy as many inputs as fit in one batch into the channel, and return that number."""
        sizes = list(map(len, inputs[:MAX_BATCH]))
        starts = [0, *accumulate(sizes)]
        count = min(max(1, bisect(starts, _LOAD_BYTES) - 1), len(sizes))
        self.header.offsets[0:count], self.header.sizes[0:count] = starts[:count], sizes[:count]
        at = self._data_offset
        self._memory[at : at + starts[count]] = b"".join(inputs[:count])
        return count

    def put(self, index: int, offset: int, data: bytes) -> None:
        start = self._data_offset + offset
        self._memory[start : start + len(data)] = data
        self.header.offsets[index], self.header.sizes[index] = offset, len(data)

    def input(self, index: int) -> bytes:
        start = self._data_offset + self.header.offsets[index]
        return self._memory[start : start + self.header.sizes[index]]

    def flag_comparisons(self, logged: Sized, forced: Sized) -> None:
        if self._has_flags:
            self._flags[:] = self._has_flags = False
        for sites, flag in ((logged, lib.SITE_LOGGED), (forced, lib.SITE_FORCED)):
            if len(sites):
                self._flags[np.asarray(sites)] |= np.uint8(flag)
                self._has_flags = True

    def text(self, start: int, end: int) -> str:
        return os.fsdecode(ffi.buffer(self.header.text)[start:end])

    def take_outcomes(self, feature_map: FeatureMap | None) -> list[Outcome]:
        header = self.header
        outcomes = [self._outcome(n, feature_map) for n in header.reports[0 : header.report_count]]
        self._clear_reports()
        return outcomes

    def take_reports(self) -> Reports:
        """They are valid until the target runs again."""
        header = self.header
        reports = Reports(self._reports[: header.report_count], self._hits[: header.hits_end])
        self._clear_reports()
        return reports

    def _clear_reports(self) -> None:
        header = self.header
        header.report_count = header.hits_end = header.text_start = header.text_end = 0

    def take_comparisons(self) -> tuple[NDArray[np.void], NDArray[np.uint8]]:
        """The log, and the strings that it points into."""
        header = self.header
        log = self._comparisons[: header.comparison_count].copy()
        strings = self._strings[: header.strings_end].copy()
        header.comparison_count = header.strings_end = 0
        return log, strings

    def skip_input(self) -> None:
        """Report the input in progress as having run with no coverage."""
        header = self.header
        self.counters[:] = 0
        self.novelty[header.cursor] = header.verdict = header.site = 0
        header.reports[header.report_count] = ffi.new("struct report *", [header.cursor])[0]
        header.report_count += 1
        header.cursor += 1
        header.executed += 1

    def close(self) -> None:
        os.close(self.descriptor)

    def _outcome(self, report: Any, feature_map: FeatureMap | None) -> Outcome:
        features, hits = self._hits[report.hits_start : report.hits_end].T.copy()
        return Outcome(
            index=report.index,
            status=Status(report.status),
            signal=report.signal,
            features=features,
            hits=hits,
            feature_map=feature_map,
            report=self.text(report.text_start, report.text_end),
            earlier_inputs=report.earlier_inputs,
            fuel=report.fuel,
            site=report.site,
            check=report.check,
            errors=self.header.readings[report.index].errors,
        )


def _view(array: Any, dtype: Any) -> NDArray[Any]:
    return np.frombuffer(ffi.buffer(array), dtype)


def _whole_pages(size: int) -> int:
    return -(-size // PROCESSOR.max_page_bytes) * PROCESSOR.max_page_bytes
