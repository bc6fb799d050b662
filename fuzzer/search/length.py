"""The limit on mutants' length, which grows only when short inputs stop finding things."""

DEFAULT_MAX_LENGTH = 1 << 20
_FIRST_LIMIT = 64
_MOST_FROM_ENTRIES = 1 << 16
"""A larger entry gets room for its own mutants, and does not make all others long."""
_PATIENCE_PER_BYTE = 16
"""Mutants without a find, for each byte of the limit, before it doubles."""


class LengthLimit:
    def __init__(self, maximum: int | None) -> None:
        self._is_chosen = maximum is not None
        self._maximum = maximum or DEFAULT_MAX_LENGTH
        self._shared = min(_FIRST_LIMIT, self._maximum)
        self._fruitless = 0

    def admit(self, size: int) -> None:
        """Leave room around a corpus entry."""
        self._shared = self.allowing(min(size + size // 4, _MOST_FROM_ENTRIES), growth=0)
        self._fruitless = 0

    def allowing(self, size: int, growth: int) -> int:
        """For the mutants of an input. Only a limit that the user chose cuts them."""
        most = self._maximum if self._is_chosen else max(self._maximum, size)
        return min(max(self._shared, size + growth), most)

    def count(self, mutants: int) -> None:
        self._fruitless += mutants
        if self._fruitless > _PATIENCE_PER_BYTE * self._shared:
            self._shared = min(2 * self._shared, self._maximum)
            self._fruitless = 0
