"""Progress reports from long-running work."""

from collections.abc import Callable, Sequence
from functools import cache


class Progress:
    """This class ignores every report. The command line has a subclass that shows them."""

    def stage(self, description: str, done: int = 0, total: int = 0) -> None:
        """Report what is happening now, replacing the previous stage."""

    def note(self, message: str) -> None:
        """Report something that should stay on the screen."""

    def detail(self, message: str) -> None:
        """Report something that only `-v` shows."""


SILENT = Progress()


def once_each(note: Callable[[str], None], prefix: str = "") -> Callable[[str], None]:
    """A way to make notes that drops repeats."""
    return cache(lambda message: note(prefix + message))


def and_more(names: Sequence[str]) -> str:
    """The first, and how many others there are."""
    return names[0] + f" and {len(names) - 1:,} more" * (len(names) > 1)
