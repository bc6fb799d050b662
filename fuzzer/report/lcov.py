"""Coverage as an lcov tracefile."""

import os
from collections.abc import Iterator

from pyfuzz.report.coverage import Coverage, FileCoverage


def to_lcov(coverage: Coverage) -> bytes:
    return os.fsencode("".join(f"{n}\n" for file in coverage.files for n in _record(file)))


def _record(file: FileCoverage) -> Iterator[str]:
    ratios = file.ratios()
    yield "SF:" + file.path.replace("\n", "?")
    functions = sorted(file.functions.values(), key=lambda function: function.line)
    names = [function.name.replace(",", ";") for function in functions]  # Commas part the fields.
    yield from (f"FN:{each.line},{name}" for each, name in zip(functions, names, strict=True))
    yield from (f"FNDA:{each.count},{name}" for each, name in zip(functions, names, strict=True))
    yield f"FNF:{ratios['functions'].total}\nFNH:{ratios['functions'].covered}"
    for line, outcomes in sorted(file.branches.items()):
        for number, (_, count) in enumerate(sorted(outcomes.items())):
            yield f"BRDA:{line},0,{number},{count if file.lines[line] else '-'}"
    yield f"BRF:{ratios['branches'].total}\nBRH:{ratios['branches'].covered}"
    yield from (f"DA:{line},{count}" for line, count in sorted(file.lines.items()))
    yield f"LF:{ratios['lines'].total}\nLH:{ratios['lines'].covered}"
    yield "end_of_record"
