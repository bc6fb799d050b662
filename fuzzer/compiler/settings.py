"""What a user can say about how a program is instrumented."""

from typing import Any, NamedTuple


class Settings(NamedTuple):
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    passes: tuple[tuple[str, str], ...] = ()
    """The name and text of each of the user's own passes."""
    real_entropy: bool = False

    def over(self, base: "Settings") -> "Settings":
        """These, with `base` for whatever they leave unsaid."""
        return Settings(*(ours or theirs for ours, theirs in zip(self, base, strict=True)))  # type: ignore[arg-type]

    @classmethod
    def decode(cls, stored: dict[str, Any]) -> "Settings":
        passes = tuple((name, text) for name, text in stored["passes"])
        return cls(
            tuple(stored["include"]), tuple(stored["exclude"]), passes, stored["real_entropy"]
        )
