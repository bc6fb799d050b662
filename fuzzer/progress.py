"""How long work tells whoever is watching what it is doing."""


class Progress:
    """Ignores everything. The command line has a subclass that shows it."""

    def stage(self, description: str, done: int = 0, total: int = 0) -> None:
        """What is happening now. It replaces the previous stage."""

    def note(self, message: str) -> None:
        """Something that should stay on the screen."""

    def detail(self, message: str) -> None:
        """Something for `-v` only."""


SILENT = Progress()
