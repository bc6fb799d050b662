"""The file NAME.options, in which OSS-Fuzz builds give a binary's settings."""

import configparser
from collections.abc import Iterable
from pathlib import Path

from pyfuzz.corpus.inputs import read_input
from pyfuzz.errors import PyfuzzError


class OptionsFile:
    """That of the first of these files that has one. Without any, it is empty."""

    def __init__(self, files: Iterable[Path]) -> None:
        self.path = next(filter(Path.is_file, (Path(f"{each}.options") for each in files)), None)
        self._parser = configparser.ConfigParser(
            interpolation=None, strict=False, inline_comment_prefixes=("#", ";")
        )
        if self.path:
            try:
                lines = read_input(self.path).decode("utf-8-sig").splitlines()
                self._parser.read_file(map(str.strip, lines), self.path.name)
            except (configparser.Error, UnicodeError) as error:
                raise PyfuzzError(
                    f"Cannot read {self.path}: {error}\nIt must be UTF-8, with a line such as "
                    "[libfuzzer] and then lines such as max_len = 1024."
                ) from error

    def section(self, name: str) -> dict[str, str]:
        named = (each for each in self._parser.sections() if each.strip().lower() == name)
        return {key: value for each in named for key, value in self._parser[each].items()}

    def number(self, key: str) -> int | None:
        """One of libFuzzer's flags. To it, 0 means that there is no such limit."""
        text = self.section("libfuzzer").get(key, "0")
        if not (text.isascii() and text.isdigit()):
            raise PyfuzzError(f"{self.path}: {key} must be a whole number, not {text!r}.")
        return int(text) or None

    def sanitizer_options(self) -> dict[str, dict[str, str]]:
        """By the names of the sanitizers' variables."""
        names = "asan", "lsan", "msan", "tsan", "ubsan"
        options = {f"{name.upper()}_OPTIONS": self.section(name) for name in names}
        if self.section("libfuzzer").get("detect_leaks") == "0":
            options["ASAN_OPTIONS"].setdefault("detect_leaks", "0")
        return options
