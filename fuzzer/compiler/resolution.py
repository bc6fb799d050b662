"""Which objects a link takes, worked out before the link."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from pyfuzz.compiler.symbols import Symbols


def resolve(
    objects: Sequence[Symbols],
    roots: Iterable[int],
    wanted: Iterable[str] = (),
    choose: Callable[[list[int], int | None], int] = lambda candidates, _: candidates[0],
) -> list[int]:
    """The roots, and the objects that define what they need or what is wanted, in their order.

    `choose` is given those that define a name, and the object that needs it.
    """
    definers: dict[str, list[int]] = defaultdict(list)
    for number, symbols in enumerate(objects):
        for name in symbols.defined:
            definers[name].append(number)
    taken = set(roots)
    needs: list[tuple[str, int | None]] = [(name, None) for name in sorted(wanted)]
    needs += ((name, number) for number in sorted(taken) for name in objects[number].needed)
    for name, user in needs:
        if (candidates := definers.get(name)) and taken.isdisjoint(candidates):
            taken.add(chosen := choose(candidates, user))
            needs += ((each, chosen) for each in objects[chosen].needed)
    return sorted(taken)
