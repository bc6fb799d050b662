"""The targets: how each library's source package becomes compiler arguments."""

import inspect
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.cache import CACHE, cached_directory, digest
from benchmarks.debian import source_tree, source_version
from benchmarks.tools import announce, require, run

_TARGETS = Path(__file__).resolve().parent / "targets"

EMPTY_TARGET = "null"


@dataclass(frozen=True)
class Recipe:
    packages: tuple[str, ...]
    # Takes an empty directory and the packages' trees; leaves there the C files and headers.
    gather: Callable[..., None]
    defines: tuple[str, ...] = ()
    has_main: bool = False
    program_arguments: tuple[str, ...] = ()


@dataclass(frozen=True)
class Target:
    name: str
    own_sources: tuple[Path, ...]
    seeds: Path
    library: Path
    defines: tuple[str, ...]
    has_main: bool
    program_arguments: tuple[str, ...]

    @property
    def arguments(self) -> list[str]:
        """Sources and flags, as every compiler and pyfuzz take them."""
        sources = [*self.own_sources, *sorted(self.library.glob("*.c"))]
        defines = [f"-D{define}" for define in self.defines]
        return [
            *map(str, sources),
            f"-I{self.library}",
            f"-I{self.library}/include",
            *defines,
            "-lm",
        ]

    @property
    def fingerprint(self) -> str:
        """Changes with the code or the seeds. The library's directory is named for its contents."""
        files = (*self.own_sources, *sorted(self.seeds.iterdir()))
        return digest(
            self.library.name, *self.defines, *(file.read_bytes().hex() for file in files)
        )


def _copy(source: Path, patterns: str, destination: Path) -> None:
    destination.mkdir(exist_ok=True)
    for pattern in patterns.split():
        for path in source.glob(pattern):
            shutil.copy(path, destination)


def _gather_nothing(library: Path) -> None:
    pass


def _gather_cjson(library: Path, cjson: Path) -> None:
    _copy(cjson, "cJSON.c cJSON.h", library)


def _gather_expat(library: Path, expat: Path) -> None:
    sources = next(expat.rglob("xmlparse.c")).parent
    _copy(sources, "xmlparse.c xmlrole.c xmltok.c *.h", library)
    _copy(sources, "xmltok_impl.c xmltok_ns.c", library / "include")
    (library / "expat_config.h").write_text(
        "#define BYTEORDER 1234\n"
        "#define HAVE_GETRANDOM 1\n"
        "#define XML_CONTEXT_BYTES 1024\n"
        "#define XML_DTD 1\n"
        "#define XML_GE 1\n"
        "#define XML_NS 1\n"
    )


def _gather_xmlwf(library: Path, expat: Path) -> None:
    _gather_expat(library, expat)
    sources = next(expat.rglob("xmlwf.c")).parent
    _copy(sources, "xmlwf.c xmlfile.c codepage.c unixfilemap.c *.h", library)


def _gather_libpng(library: Path, libpng: Path, zlib: Path) -> None:
    _copy(libpng, "png*.c png*.h", library)
    (library / "pngtest.c").unlink()
    shutil.copy(libpng / "scripts" / "pnglibconf.h.prebuilt", library / "pnglibconf.h")
    _copy(zlib, "adler32.c crc32.c deflate.c inf*.c trees.c zutil.c *.h", library)


def _gather_pcre2(library: Path, pcre2: Path) -> None:
    sources = pcre2 / "src"
    _copy(sources, "pcre2_*.c pcre2_*.h", library)
    shutil.copy(sources / "config.h.generic", library / "config.h")
    shutil.copy(sources / "pcre2.h.generic", library / "pcre2.h")
    shutil.copy(sources / "pcre2_chartables.c.dist", library / "pcre2_chartables.c")
    for program in ("dftables", "fuzzsupport", "jit_test"):
        (library / f"pcre2_{program}.c").unlink(missing_ok=True)
    (library / "include").mkdir()
    for fragment in ("jit_match", "jit_misc", "printint", "ucptables"):
        for path in library.glob(f"pcre2_{fragment}.c"):
            path.rename(library / "include" / path.name)


def _gather_sqlite(library: Path, sqlite: Path) -> None:
    require("tclsh", "tcl")
    require("make", "make")
    require("cc", "gcc")
    build = library / "build"
    build.mkdir()
    run([sqlite / "configure", "--disable-tcl"], cwd=build)
    run(["make", "sqlite3.c"], cwd=build)
    _copy(build, "sqlite3.c sqlite3.h", library)
    shutil.rmtree(build)


HARNESSES = {
    EMPTY_TARGET: Recipe((), _gather_nothing),
    "cjson": Recipe(("cjson",), _gather_cjson),
    "expat": Recipe(("expat",), _gather_expat),
    "libpng": Recipe(("libpng1.6", "zlib"), _gather_libpng),
    "pcre2": Recipe(
        ("pcre2",), _gather_pcre2, ("HAVE_CONFIG_H", "PCRE2_CODE_UNIT_WIDTH=8", "SUPPORT_UNICODE")
    ),
    "sqlite": Recipe(
        ("sqlite3",), _gather_sqlite, ("SQLITE_THREADSAFE=0", "SQLITE_OMIT_LOAD_EXTENSION")
    ),
}
PROGRAMS = {
    "cjson-reader": Recipe(("cjson",), _gather_cjson, has_main=True),
    "xmlwf": Recipe(
        ("expat",), _gather_xmlwf, ("HAVE_UNISTD_H",), has_main=True, program_arguments=("@@",)
    ),
    "iostream": Recipe((), _gather_nothing, has_main=True),
}
CRASHERS = {
    "crash-harness": Recipe((), _gather_nothing),
    "overflow-main": Recipe((), _gather_nothing, has_main=True),
}
RECIPES = HARNESSES | PROGRAMS | CRASHERS


def library_versions(name: str) -> dict[str, str]:
    return {package: source_version(package) for package in RECIPES[name].packages}


def prepare(name: str) -> Target:
    """The target `name`, with its library downloaded and configured."""
    recipe = RECIPES[name]

    def gather(library: Path) -> None:
        announce(f"Preparing {name}")
        recipe.gather(library, *map(source_tree, recipe.packages))

    key = digest(inspect.getsource(recipe.gather), *library_versions(name).values())
    library = cached_directory(CACHE / "libraries" / f"{name}-{key}", gather)
    home = _TARGETS / name
    return Target(
        name=name,
        own_sources=tuple(sorted([*home.glob("*.c"), *home.glob("*.cpp")])),
        seeds=home / "seeds",
        library=library,
        defines=recipe.defines,
        has_main=recipe.has_main,
        program_arguments=recipe.program_arguments,
    )
