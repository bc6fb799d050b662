class PyfuzzError(Exception):
    """An error that the user can fix. The message names the cause and the next step."""
