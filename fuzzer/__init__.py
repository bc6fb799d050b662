"""A coverage-guided fuzzer for C and C++.

The API is loaded on first use, since pyfuzz-cc imports this package for every file of a build.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pyfuzz.errors import PyfuzzError, refuse_other_systems

if TYPE_CHECKING:
    from pyfuzz.api import (
        build,
        check_input,
        coverage,
        fuzz,
        minimize,
        minimize_corpus,
        run_input,
        write_harnesses,
    )
    from pyfuzz.campaign.options import CampaignOptions
    from pyfuzz.executor.options import RunOptions
    from pyfuzz.executor.outcome import Status
    from pyfuzz.project import Project
    from pyfuzz.spec import TargetSpec
    from pyfuzz.target import Target

__version__ = "0.1.0"
__all__ = [
    "CampaignOptions",
    "Project",
    "PyfuzzError",
    "RunOptions",
    "Status",
    "Target",
    "TargetSpec",
    "build",
    "check_input",
    "coverage",
    "fuzz",
    "minimize",
    "minimize_corpus",
    "run_input",
    "write_harnesses",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'pyfuzz' has no attribute {name!r}")
    refuse_other_systems()
    return getattr(import_module("pyfuzz.api"), name)
