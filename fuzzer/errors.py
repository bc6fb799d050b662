"""Errors that are the user's to mend."""

from pyfuzz.platforms import obstacle


class PyfuzzError(Exception):
    """An error that the user can fix. The message names the cause and the next step."""


def refuse_other_systems() -> None:
    if reason := obstacle():
        raise PyfuzzError(reason)
