"""The C that is linked into targets. It runs what it is handed, and holds no policy."""

from pathlib import Path

DIRECTORY = Path(__file__).parent
