"""Ordering functions and candidates by the code that they may reach."""

from collections.abc import Callable, Iterable, Sequence

from pyfuzz.harness.model import Function

_REPEAT_WORTH = (1, 0.3, 0.08, 0.01)
"""Of code that no item reaches so far, that one does, and so on."""


def joint_reach(functions: Iterable[Function]) -> int:
    reach = 0
    for each in functions:
        reach |= each.behaviour.reach
    return reach


def most_diverse[Item](
    items: Sequence[Item], reach: Callable[[Item], int], worth: Callable[[Item], float], most: int
) -> list[Item]:
    """Takes the item that reaches most, counting code less the more of those taken reach it."""
    waiting = [(each, reach(each), worth(each)) for each in items if reach(each)]
    layers = [0] * (len(_REPEAT_WORTH) - 1)
    chosen: list[Item] = []

    def value(place: int) -> float:
        _, left, factor = waiting[place]
        total = 0.0
        for layer, share in zip([*layers, 0], _REPEAT_WORTH, strict=True):
            total += share * (left & ~layer).bit_count()
            left &= layer
        return total * factor

    while waiting and len(chosen) < most:
        item, carried, _ = waiting.pop(max(range(len(waiting)), key=value))
        chosen.append(item)
        for depth, layer in enumerate(layers):
            layers[depth], carried = layer | carried, layer & carried
    return chosen


def simplicity(function: Function) -> float:
    """Each further argument is one more that the harness may get wrong."""
    return 1 / (4 + len(function.parameters))
