"""Taking the sanitizers out of ifunc resolvers, which run before shadow memory exists.

This edits IR as the user's clang prints it, before that clang instruments it.
"""

import re

from pyfuzz.passes.syntax import NAME, bracketed, globals_in

RESOLVERS_IN_SOURCE = re.compile(
    rb'ifunc_*\s*\(|target_clones|cpu_dispatch|target_*\s*\(\s*"default"'
)
_IFUNC = re.compile(rf"^@{NAME} = [a-z_ ]*\bifunc (.*)", re.MULTILINE)
_FUNCTION = re.compile(rf"^(define [^@\n]*(@{NAME}))(\(.*\n)((?s:.*?)^\}})", re.MULTILINE)
_ATTRIBUTES = re.compile(r"( \w*unnamed_addr)?(?: (#\d+))?((?s:.*))")
_GROUP = re.compile(r"^attributes (#\d+) = \{(.*)\}$", re.MULTILINE)
_SANITIZE = re.compile(r" sanitize_\w+")


def exempt_resolvers(ir: str) -> str:
    """The functions of this file that a resolver calls are exempt too."""
    waiting = [name for rest in _IFUNC.findall(ir) for name in globals_in(rest)]
    if not waiting:
        return ir
    bodies = {match[2]: match[4] for match in _FUNCTION.finditer(ir)}
    exempt = set()
    while waiting:
        if (name := waiting.pop()) in bodies and name not in exempt:
            exempt.add(name)
            waiting += re.findall(rf"\b(?:call|invoke) [^@\n]*(@{NAME})\(", bodies[name])
    groups = dict(_GROUP.findall(ir))

    def edit(function: re.Match[str]) -> str:
        head, name, rest, body = function.groups()
        if name not in exempt:
            return function[0]
        parameters = f"({bracketed(rest, 0)})"
        unnamed, group, tail = _ATTRIBUTES.findall(rest.removeprefix(parameters))[0]
        attributes = _SANITIZE.sub("", groups.get(group, ""))
        attributes = re.sub(r"\b(alignstack)=(\d+)", r"\1(\2)", attributes)
        return (
            f"{head}{parameters}{unnamed}{attributes} disable_sanitizer_instrumentation{tail}{body}"
        )

    return _FUNCTION.sub(edit, ir)
