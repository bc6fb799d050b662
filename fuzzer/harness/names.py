"""What the English words in an identifier say. Types and code decide first, and a trial last."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

from pyfuzz.harness.model import Constant

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LONG_ENOUGH_TO_JOIN = 4


@cache
def split_words(identifier: str) -> tuple[str, ...]:
    return tuple(map(str.lower, _WORD.findall(identifier.rpartition("::")[2])))


class Vocabulary:
    def __init__(self, words: str) -> None:
        self.words = frozenset(words.split())
        self._endings = tuple(each for each in self.words if len(each) >= _LONG_ENOUGH_TO_JOIN)

    def __contains__(self, name: str | Iterable[str]) -> bool:
        """A longer word also counts at the end of another, as in `gzopen` or `buflen`."""
        words = split_words(name) if isinstance(name, str) else name
        return any(each in self.words or each.endswith(self._endings) for each in words)


# Functions.
CREATES = Vocabulary("create new open alloc allocate make construct init initialize initialise")
INITIALISES = Vocabulary("init initialize initialise setup startup default defaults construct ctor")
DESTROYS = Vocabulary("free destroy delete release close dispose unref decref dealloc del")
CLEANS = Vocabulary(
    "deinit uninit fini finalize cleanup clean clear end done term terminate shutdown dtor teardown"
)
DROPS = Vocabulary("put drop")
EDITS = Vocabulary(
    "set add insert remove erase detach unlink link replace append prepend attach register reset "
    "swap move take steal ref retain incref lock unlock bind push pop adopt enable disable stop "
    "put resume abort interrupt error warning sleep wait seek rewind"
)
CONFIGURES = Vocabulary("set enable use register on config option")
HANDLERS = Vocabulary("handler callback hook panic")
PULLS = Vocabulary("next read pull step fetch advance token event frame poll")
DRIVES = Vocabulary(
    "parse read next run exec execute eval evaluate decode load process step scan finish final "
    "finalize complete flush compile pull fetch token tokenize decompress inflate frame "
    "prepare"
)
INSPECTS = Vocabulary(
    "get find lookup print dump write emit serialize serialise stringify string str copy dup "
    "duplicate clone count size walk visit accept validate check compare equal hash match search "
    "format render encode save root first"
)
COPIES = Vocabulary("copy dup duplicate clone print")
LOOKS_UP = Vocabulary("get find lookup first last next at peek root child parent current")
WRITES = Vocabulary("write writer encode encoder deflate emit emitter save output dump")
READS = Vocabulary("read reader decode decoder inflate parse parser load input decompress")
FEEDS = Vocabulary(
    "input source src read reader io data buffer feed file stream program code string memory mem "
    "text load open parse parser decode compile prepare push update"
)
FINISHES = Vocabulary("finish fini final finalize complete flush run exec execute eval evaluate")
MATCHES = Vocabulary("match search exec")
IS_DONE = Vocabulary("done eof end finished exhausted")
HAS_MORE = Vocabulary("more next remaining")
CHECKS = Vocabulary("ok valid good success succeeded")
COUNTS = Vocabulary("count size length len num number")
LIMITS = Vocabulary("limit limits")
SETTINGS = Vocabulary(
    "context options option opts config settings params alloc allocator hooks funcs suite mem"
)

# Parameters.
LENGTH = Vocabulary("len length size sz n nb cb cch count num byte bytes nbyte available avail")
SETTING_SIZES = Vocabulary("min max block window chunk indent tab")
NO_LENGTH = Vocabulary(
    "flag flags option options opts mode type kind index idx offset start pos depth level version"
)
CURSOR = Vocabulary("next cursor")
END = Vocabulary("end last limit stop tail rest next remainder")
OUTPUT = Vocabulary("out output dst dest destination result err error errbuf outbuf")
PATH = Vocabulary("path filename fname file url uri dir directory")
DESCRIPTOR = Vocabulary("fd fildes descriptor fileno")
LABEL = Vocabulary("name key encoding prefix charset mode version ver id base locale")
TEXT = Vocabulary("s str string text pattern expr expression sql char")
USER_DATA = Vocabulary("user userdata ctx context opaque arg cookie closure priv ud udata")
FLAGS = Vocabulary("flags options opts")
BYTES = Vocabulary("memory mem malloc alloc byte bytes size")
MEMBERS = Vocabulary("nmemb nitems nelem count n")
FINAL = Vocabulary("final last terminate finish eof")
INDEX = Vocabulary("index idx i which nth")
CAPACITY = Vocabulary("max limit limits capacity cap size depth count num")
VERSION = Vocabulary("version ver")
FAILURE = Vocabulary("error err fatal panic fail failure abort die")
MEMORY = Vocabulary("alloc malloc realloc free dealloc allocator mem destructor")

# Constants and headers.
SUCCESS = Vocabulary("ok okay success succeeded none noerror no good")
FINISHED = Vocabulary("end eof eos done finished eoi")
WHOLE_INPUT = Vocabulary("stream input file of data")
SENTINEL = Vocabulary("count max last num invalid end unknown sentinel force")
UNSAFE = Vocabulary(
    "unsafe unchecked nocheck check trust trusted assume nocopy zerocopy insitu inplace padded own "
    "owned close free borrow static huge unlimited restart resume matched "
    "nullterm terminated"
)
PRIVATE = Vocabulary("internal private priv impl detail details intern int p test tests testing")


def are_opposite(first: Iterable[str], second: Iterable[str]) -> bool:
    """Whether only the first is about writing a format, or the second writes what it reads."""
    return second not in WRITES if first in WRITES else first in READS and second in WRITES


def sets_limit(words: Iterable[str]) -> bool:
    return words in LIMITS and words not in LOOKS_UP


def is_length(name: str) -> bool:
    words = split_words(name)
    return (
        words[-1:] in (("len",), ("length",), ("size",), ("nbytes",)) and words not in SETTING_SIZES
    )


def own_words(enumerators: Sequence[Constant]) -> list[tuple[str, set[str]]]:
    """Each name with its words, but for those that they all share, such as a prefix."""
    spelt = [set(split_words(each.name)) for each in enumerators]
    shared = set.intersection(*spelt) if spelt[1:] else set()
    return [(each.name, words - shared) for each, words in zip(enumerators, spelt, strict=True)]
