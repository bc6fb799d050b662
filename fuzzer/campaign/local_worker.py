"""A further worker as a program. Its arguments are a socket's descriptor and a directory."""

import os
import signal
import sys
from contextlib import closing, suppress
from multiprocessing.connection import Connection

from pyfuzz.campaign.worker import Worker
from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.native import signal_when_orphaned
from pyfuzz.interpreter import tune_python


def serve(connection: Connection) -> None:
    try:
        with closing(Worker(connection.recv())) as worker:
            while True:
                connection.send(worker.work(connection.recv()))
    except PyfuzzError as error:
        connection.send(error)


def _end(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit()


def main() -> None:
    tune_python()
    with suppress(EOFError, ConnectionError, SystemExit):
        signal.signal(signal.SIGTERM, _end)
        signal_when_orphaned(signal.SIGTERM)
        os.chdir(sys.argv[2])  # Only now, so that no module is looked for there.
        serve(Connection(int(sys.argv[1])))
    os._exit(0)


if __name__ == "__main__":
    main()
