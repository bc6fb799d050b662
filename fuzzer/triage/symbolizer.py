"""From code addresses to functions and source lines."""

import json
import os
import subprocess
from typing import NamedTuple

from pyfuzz.compiler.toolchain import Toolchain


class Frame(NamedTuple):
    function: str
    file: str
    line: int


class Symbolizer:
    def __init__(self, toolchain: Toolchain) -> None:
        self._toolchain = toolchain
        self._known: dict[tuple[str, str], list[Frame]] = {}
        self._process = subprocess.Popen(
            [toolchain.tool("llvm-symbolizer"), "--output-style=JSON"],
            env=os.environ | {"DEBUGINFOD_URLS": ""},  # Nothing is looked up on the network.
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def close(self) -> None:
        self._process.communicate()

    def frames(self, module: str, offset: str) -> list[Frame]:
        """Innermost first. There are several where functions were inlined."""
        if (module, offset) not in self._known:
            self._known[module, offset] = self._look_up(module, offset)
        return self._known[module, offset]

    def is_own(self, frame: Frame) -> bool:
        """Whether the frame is in the target's code, rather than a system library's."""
        is_system = self._toolchain.is_system_file(frame.file) or "/compiler-rt/" in frame.file
        return frame.file.startswith("/") and not is_system

    def _look_up(self, module: str, offset: str) -> list[Frame]:
        questions, answers = self._process.stdin, self._process.stdout
        assert questions and answers
        questions.write(os.fsencode(f'"{module}" {offset}\n'))
        questions.flush()
        symbols = json.loads(os.fsdecode(answers.readline())).get("Symbol", [])
        return [
            Frame(
                each["FunctionName"],
                each["FileName"] and os.path.normpath(each["FileName"]),
                each["Line"],
            )
            for each in symbols
        ]
