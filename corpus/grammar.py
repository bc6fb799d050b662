"""A user's grammar in Lark's EBNF, as plain rules over numbered symbols."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from lark import Lark, LarkError
from lark.lexer import TerminalDef
from rstr.xeger import Xeger

from pyfuzz.errors import PyfuzzError

MAX_GRAMMAR_BYTES = 1 << 20
_SAMPLE_REPEATS = (1, 2, 6) * 8 + (16, 100)
_PRINTABLE, _UNPRINTABLE = 128, "\x01\x7fé€"


class Rule(NamedTuple):
    symbol: int
    parts: tuple[int, ...]


@dataclass(frozen=True)
class Grammar:
    """The terminals are the first symbols, and `start` follows them."""

    terminals: Sequence[TerminalDef]
    ignored: Sequence[int]
    rules: Sequence[Rule]
    """Grouped by their symbol. Each symbol's first rule is its shortest way to an end."""
    samples: Sequence[Sequence[bytes]]
    """Some texts for each terminal."""

    @property
    def start(self) -> int:
        return len(self.terminals)

    @property
    def symbols(self) -> int:
        return self.rules[-1].symbol + 1

    def matching(self, terminal: int, texts: Sequence[bytes]) -> list[bytes]:
        pattern = re.compile(self.terminals[terminal].pattern.to_regexp())
        return [each for each in texts if _matches(pattern, decode(each))]


def load_grammar(path: Path) -> Grammar:
    try:
        if path.stat().st_size > MAX_GRAMMAR_BYTES:
            raise PyfuzzError(f"{path} is over 1 MiB, which is too large for a grammar.")
        lark = Lark(path.read_text("utf-8-sig"), source_path=str(path))
    except UnicodeDecodeError:
        raise PyfuzzError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, LarkError, ValueError, KeyError, re.error) as error:
        raise PyfuzzError(
            f"Cannot read the grammar {path}. It must be in Lark's EBNF, with a rule named "
            f"`start`.\n{str(error).strip()}"
        ) from None
    names = [*(each.name for each in lark.terminals), "start", *(n.origin.name for n in lark.rules)]
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    if unknown := {n.name for rule in lark.rules for n in rule.expansion} - numbers.keys():
        raise PyfuzzError(f"{path} only declares {min(unknown)}. Give it a pattern.")
    rules = [
        Rule(numbers[each.origin.name], tuple(numbers[part.name] for part in each.expansion))
        for each in lark.rules
    ]
    depths = _depths(rules, len(lark.terminals))
    if endless := [name for name, number in numbers.items() if number not in depths]:
        raise PyfuzzError(f"In {path}, `{endless[0]}` can never end. Give it a way without itself.")
    rules.sort(key=lambda n: (n.symbol, max(map(depths.__getitem__, n.parts), default=0)))
    ignored = [numbers[name] for name in lark.ignore_tokens]
    samples = [_samples(path, each) for each in lark.terminals]
    return Grammar(list(lark.terminals), ignored, rules, samples)


def _depths(rules: list[Rule], terminals: int) -> dict[int, int]:
    """For each symbol, the height of its lowest tree."""
    depths, depth = dict.fromkeys(range(terminals), 0), 0
    while ready := [n for n in rules if all(part in depths for part in n.parts)]:
        depth += 1
        depths |= {each.symbol: depth for each in ready}
        rules = [each for each in rules if each.symbol not in depths]
    return depths


class _RepeatingRandom(Random):
    def choice(self, options: Any) -> Any:
        """rstr lists a negated class from a set, whose order differs from process to process."""
        return super().choice(sorted(options, key=str) if len(options) < _PRINTABLE else options)


def _samples(path: Path, terminal: TerminalDef) -> list[bytes]:
    if terminal.pattern.type == "str":
        return [terminal.pattern.value.encode()]
    pattern, random = re.compile(terminal.pattern.to_regexp()), _RepeatingRandom(0)
    texts = []
    for most in _SAMPLE_REPEATS:
        # rstr fails below a pattern's least repeat, and on a class without a printable character.
        with suppress(KeyError, IndexError, ValueError):
            texts.append(Xeger(random, star_plus_limit=most).xeger(pattern))
    texts += (each for each in _UNPRINTABLE if _matches(pattern, each))
    if not texts:
        raise PyfuzzError(
            f"In {path}, no text can be made for {terminal.user_repr()}. Use a simpler pattern."
        )
    sound = [each for each in texts if _matches(pattern, each)] or texts
    return [each.encode(errors="replace") for each in dict.fromkeys(sound)]


def _matches(pattern: re.Pattern[str], text: str) -> bool:
    """As a lexer would, which takes the first match and does not try for a longer one."""
    return (match := pattern.match(text)) is not None and match.end() == len(text)


def decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
