"""C++ names as people write them."""

import subprocess
from collections.abc import Sequence

from pyfuzz.compiler.toolchain import Toolchain


def demangle(symbols: Sequence[str], toolchain: Toolchain) -> list[str]:
    mangled = [symbol for symbol in symbols if symbol.startswith("_Z")]
    if not mangled:
        return list(symbols)
    tool, lines = toolchain.tool("llvm-cxxfilt"), "\n".join(mangled)
    output = subprocess.run([tool], input=lines, capture_output=True, text=True, check=True).stdout
    plain = dict(zip(mangled, output.splitlines(), strict=True))
    return [plain.get(symbol, symbol) for symbol in symbols]
