"""Small pieces of C and C++ syntax."""

import re

from pyfuzz.harness.model import Type


def declare(spelling: str, name: str) -> str:
    return f"{spelling}{name}" if spelling.endswith(("*", "&")) else f"{spelling} {name}"


def cast(wanted: Type, pointer: str, given: str = "const uint8_t") -> str:
    element = wanted.inner.spelling.replace("unsigned char", "uint8_t")
    fits = element in (given, f"const {given}", "const void")
    return pointer if fits else f"({wanted.spelling}){pointer}"


def moved(wanted: Type, value: str) -> str:
    return f"std::move({value})" if wanted.spelling.endswith("&&") else value


def standard_name(held: Type) -> str:
    """A type of the standard library, without the arguments that it has by default."""
    plain = re.sub(r"basic_(\w+)<char\b.*", r"\1", held.mutable)
    return re.sub(r", std::allocator<.*", ">", plain).replace(", 18446744073709551615", "")
