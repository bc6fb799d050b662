"""A plan as the statements of a function: with the choices that won, or with all for a trial."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyfuzz.harness.plan import MAX_SIZE_FOR_GUESSED_ROOM, ON, Call, Local, Plan
from pyfuzz.harness.spelling import declare

_ALTERNATIVE = re.compile(r"⟨(\d+)⟩")
_OPTION = re.compile(r"§\d+§")
TRIAL_OPTIONS = 8
_ROUNDS = "2 * size + 16"
"""Ends a loop whose parser never says that it is done."""


class Line(NamedTuple):
    text: str
    call: Call | None = None


class Statements:
    def __init__(self, plan: Plan, is_trial: bool = False) -> None:
        self._plan, self._is_trial = plan, is_trial
        self._numbers = {call: number for number, (call, _) in enumerate(plan.walk())}
        self._jumps = bool(plan.jumps and (is_trial or plan.jumps.picked == plan.jumping))

    def body(self) -> list[Line]:
        lines = [each for call in self._plan.calls for each in self._step(call)]
        consumer = next(each for each in self._numbers if each.function is self._plan.consumer)
        lines = self._with_locals(self._plan.locals, lines, consumer)
        if any(call.guesses_room for call, _ in self._plan.walk(only_on=True)):
            lines.insert(0, Line(f"if (size > {MAX_SIZE_FOR_GUESSED_ROOM}) return 0;"))
        if (least := self._resolve(self._plan.least_size)) != "0":
            lines.insert(0, Line(f"if (size < {least}) return 0;"))
        return self._with_prologue(lines)

    def stubs(self, body: Sequence[Line]) -> list[Line]:
        text, lines = "".join(each.text for each in body), []
        for name, definition, _ in (each for each in self._plan.stubs if each.name in text):
            user = next(each.call for each in body if name in each.text)
            own = [each for each in self._resolve(definition).split("\n") if each.strip()]
            lines += [Line(each, user) for each in (own if own[2:] else ["".join(own)])]
            lines += [Line("")] * bool(own[2:])
        return lines

    def _with_prologue(self, lines: list[Line]) -> list[Line]:
        text, prologue = "".join(each.text for each in (*lines, *self.stubs(lines))), []
        options = list(dict.fromkeys(_OPTION.findall(text)))
        if count := min(len(options), TRIAL_OPTIONS):
            prologue += [
                f"uint32_t options[{count}] = {{0}};",
                "take_options(&data, &size, options, sizeof options);",
            ]
        if re.search(r"\bextra\b(?!#)", text):
            prologue += [
                "const uint8_t *extra = data;",
                "size_t extra_size = size;",
                "take_field(&data, &size, 0xF6, &extra, &extra_size);",
            ]
        if re.search(r"\bread_(?:input|line)\(", text):
            prologue.append("unread = data, input_end = data + size;")
        numbered = (
            each._replace(text=_OPTION.sub(lambda n: str(options.index(n[0]) % count), each.text))
            for each in lines
        )
        return [*map(Line, prologue), *numbered]

    def _step(self, call: Call) -> list[Line]:
        if call.step and self._is_trial:
            return _block(
                f"if (PYFUZZ_CHOSEN({call.step.number}) == {ON})", self._looped(call), call
            )
        return self._looped(call) if call.is_on else []

    def _looped(self, call: Call) -> list[Line]:
        if call.counter:
            index, limit, counter = call.counter
            head = (
                f"for ({declare(counter.result.mutable, index)} = 0; {index} < {limit}; {index}++)"
            )
            return _block(head, self._once(call), call)
        if not call.repeats or not (self._is_trial or call.repeats.picked == call.repeating):
            once = self._once(call)
            return _block(f"if ({call.guard[0]})", once, call) if call.guard else once
        more, round_ = self._plan.variable("more"), self._plan.variable("round")
        limit = _ROUNDS
        if self._is_trial:
            limit = f"(PYFUZZ_CHOSEN({call.repeats.number}) == {call.repeating} ? {limit} : 1)"
        limit += f" && {call.guard[0]}" if call.guard else ""
        head = f"for (size_t {round_} = 0, {more} = 1; {more} && {round_} < {limit}; {round_}++)"
        if not call.success and call.goes_on == "1":
            return _block(
                f"for (size_t {round_} = 0; {round_} < {limit}; {round_}++)", self._once(call), call
            )
        lines = self._once(call, f"{more} = {call.goes_on};")
        return _block(head, [Line(f"{more} = 0;", call), *lines], call)

    def _once(self, call: Call, first: str = "") -> list[Line]:
        inside = self._lines(call, first, self._mark(call, 1))
        inside += [each for inner in call.body for each in self._step(inner)]
        inside += self._lines(call, *call.on_success)
        after = self._lines(call, *call.always)
        text, success = self._resolve(call.text), self._resolve(call.success) if inside else ""
        if call.result:
            name = call.result.name
            is_used = self._is_trial or any(name in each.text for each in (*inside, *after))
            if not is_used and success.count(name) == 1:
                text, success = "", success.replace(name, text)
            elif is_used or name in success:
                text = f"{call.result.text} = {text}"
        lines = self._lines(call, self._mark(call, 0), text and f"{text};")
        lines += [*(_block(f"if ({success})", inside, call) if success else inside), *after]
        if self._jumps and call.function.behaviour.may_jump:
            lines = _block("if (!setjmp(on_failure))", lines, call, is_braced=True)
        if call.is_guarded:
            lines = [Line("try {", call), *_indented(lines), Line("} catch (...) {}", call)]
        return self._with_locals(call.locals, lines, call)

    def _with_locals(self, declared: Sequence[Local], lines: list[Line], call: Call) -> list[Line]:
        for name, text, release in reversed(declared):
            if any(name in each.text for each in lines):
                lines = [*self._lines(call, text), *lines, *self._lines(call, release)]
        return lines

    def _mark(self, call: Call, has_succeeded: int) -> str:
        return f"pyfuzz_mark({2 * self._numbers[call] + has_succeeded});" * self._is_trial

    def _lines(self, call: Call, *texts: str) -> list[Line]:
        return [Line(n, call) for text in texts for n in self._resolve(text).split("\n") if n]

    def _resolve(self, text: str) -> str:
        return _ALTERNATIVE.sub(lambda match: self._alternative(int(match[1])), text)

    def _alternative(self, number: int) -> str:
        choice, given = self._plan.alternatives[number]
        texts = list(map(self._resolve, given))
        if not self._is_trial:
            return texts[choice.picked]
        tests = [f"PYFUZZ_CHOSEN({choice.number}) == {each}" for each in range(len(texts))]
        pairs = list(zip(tests, texts, strict=True))
        if any(each.endswith(";") for each in texts):
            return " ".join(f"if ({test}) {{ {each} }}" for test, each in pairs if each)
        return f"({''.join(f'{test} ? ({each}) : ' for test, each in pairs[:-1])}({texts[-1]}))"


def _block(head: str, lines: list[Line], call: Call, is_braced: bool = False) -> list[Line]:
    is_simple = (
        len(lines) == 1 and not lines[0].text.startswith("if") and " = " not in lines[0].text
    )
    if is_simple and lines[0].call is call and not is_braced:
        return [Line(f"{head} {lines[0].text}", call)]
    return [Line(f"{head} {{", call), *_indented(lines), Line("}", call)]


def _indented(lines: Sequence[Line]) -> Iterator[Line]:
    return (each._replace(text=f"  {each.text}") for each in lines)
