"""Messages and progress on standard error, and results on standard output."""

import os
import sys
import time
from contextlib import suppress

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from pyfuzz.progress import Progress
from pyfuzz.report.text import printable

PLAIN_LINE_SECONDS = 3.0


def styled(text: object, style: str = "") -> Text:
    """Wrap text that may come from users, so that it is not read as markup or escape codes."""
    return Text(printable(str(text)), style)


class Terminal(Progress):
    def __init__(self, quiet_output: bool, verbose: bool) -> None:
        self.messages = Console(stderr=True, highlight=False, soft_wrap=True)
        self._results = Console(highlight=False, soft_wrap=True, quiet=quiet_output)
        self._verbose = verbose
        self.is_live = self.messages.is_terminal and not self.messages.is_dumb_terminal
        self.screen: RenderableType | None = None
        self._stage, self._spinner = "", Spinner("dots", style="cyan")
        self._next_plain_line = time.monotonic() + 1
        self._live = Live(
            console=self.messages,
            get_renderable=self._render,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def __enter__(self) -> Terminal:
        if self.is_live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def stage(self, description: str, done: int = 0, total: int = 0) -> None:
        self._stage = f"{description} {done:,}/{total:,}" if total > 1 else description
        if description and not self.is_live and time.monotonic() > self._next_plain_line:
            self._next_plain_line = time.monotonic() + PLAIN_LINE_SECONDS
            self.messages.print(styled(self._stage))

    def note(self, message: str) -> None:
        self.messages.print(styled(message, "yellow"))

    def detail(self, message: str) -> None:
        if self._verbose:
            self.messages.print(styled(message, "dim"))

    def error(self, message: str) -> None:
        self.messages.print(Text.assemble(("pyfuzz: error: ", "bold red"), styled(message)))

    def show(self, *results: RenderableType) -> None:
        """End the live display and print results, unless `--json` replaces them."""
        self._live.stop()
        for result in results:
            self._results.print(styled(result) if isinstance(result, str) else result)

    def show_lines(self, lines: list[str]) -> None:
        """Like `show`, but without layout, which is slow for many lines."""
        if lines and not self._results.quiet:
            self.write_out(printable("\n".join(lines)))

    def write_out(self, text: str) -> None:
        self._live.stop()
        with suppress(BrokenPipeError):
            print(text, flush=True)
            return
        # The reader, such as `head`, has closed the pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def _render(self) -> RenderableType:
        parts = [self.screen] if self.screen else []
        if self._stage:
            self._spinner.update(text=styled(self._stage))
            parts.append(self._spinner)
        return Group(*parts)
