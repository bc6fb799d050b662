"""The builds that fuzzing does not wait for."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait

from pyfuzz.compiler.builds import SANITIZED
from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.server import Executable
from pyfuzz.target import Target


class LateBuilds:
    def __init__(self, target: Target) -> None:
        self._target, self._thread = target, ThreadPoolExecutor(1)
        self._lock = threading.Lock()
        self._sanitized: Future[Executable] | None = None

    def start(self) -> None:
        """Any thread may call this, and more than once. A cached build is ready on return."""
        with self._lock:
            if self._sanitized is None:
                is_cached = self._target.builder.has(SANITIZED)
                self._sanitized = self._thread.submit(self._target.executable, SANITIZED)
                self._sanitized.add_done_callback(lambda _: self._target.progress.stage(""))
                self.wait(None if is_cached else 0)

    def wait(self, seconds: float | None) -> None:
        wait([self._sanitized] if self._sanitized else [], seconds)

    def ready(self) -> dict[str, Executable]:
        """Those that have been made, by kind. A build's error is raised here."""
        if not (self._sanitized and self._sanitized.done()):
            return {}
        if error := self._sanitized.exception():
            advice = "\nTo fuzz without sanitizers, add --sanitize none."
            advice *= bool(self._target.spec.sanitizers)
            raise PyfuzzError(f"The build for checking findings failed. {error}{advice}") from error
        return {SANITIZED.name: self._sanitized.result()}

    def close(self) -> None:
        with self._target.builder.commands.cancelling():
            self._thread.shutdown(cancel_futures=True)
