"""The limit on mutants' length, which grows only when short inputs stop finding things."""

DEFAULT_MAX_LENGTH = 1 << 20
_FIRST_LIMIT = 64
_PATIENCE_PER_BYTE = 16
"""Mutants without a find, for each byte of the limit, before it doubles."""


class LengthLimit:
    def __init__(self, maximum: int | None) -> None:
        self._is_chosen = maximum is not None
        self._maximum = maximum or DEFAULT_MAX_LENGTH
        self.value = min(_FIRST_LIMIT, self._maximum)
        self._fruitless = 0

    def admit(self, size: int) -> None:
        """Leave room around a corpus entry. Only a limit that the user chose cuts its mutants."""
        if not self._is_chosen:
            self._maximum = max(self._maximum, size)
        self.value = min(max(self.value, size + size // 4), self._maximum)
        self._fruitless = 0

    def allowing(self, size: int) -> int:
        """For edits that are made on purpose, and may need more room than mutants get."""
        return min(max(self.value, size + _FIRST_LIMIT), self._maximum)

    def count(self, mutants: int) -> None:
        self._fruitless += mutants
        if self._fruitless > _PATIENCE_PER_BYTE * self.value:
            self.value = min(2 * self.value, self._maximum)
            self._fruitless = 0
