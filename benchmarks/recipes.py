"""The targets: how each library's source package becomes compiler arguments."""

import inspect
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.cache import CACHE, cached_directory, digest
from benchmarks.debian import require_package, source_tree, source_version, upstream_tree
from benchmarks.project_builds import PYFUZZ_CC, build, sources_of
from benchmarks.projects import PROJECTS, RE2, READELF, Project
from benchmarks.tools import announce, require, run

_TARGETS = Path(__file__).resolve().parent / "targets"

EMPTY_TARGET = "null"


@dataclass(frozen=True)
class Recipe:
    packages: tuple[str, ...]
    # Takes an empty directory and the packages' trees; leaves there the sources and headers.
    gather: Callable[..., None]
    defines: tuple[str, ...] = ()
    has_main: bool = False
    program_arguments: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()
    tree_of: Callable[[str], Path] = source_tree


@dataclass(frozen=True)
class Target:
    name: str
    own_sources: tuple[Path, ...]
    seeds: Path
    library: Path
    defines: tuple[str, ...]
    has_main: bool
    program_arguments: tuple[str, ...]
    link_flags: tuple[str, ...] = field(default=(), kw_only=True)

    @property
    def arguments(self) -> list[str]:
        """Sources and flags, as every compiler and pyfuzz take them."""
        return self._with_flags(*self.own_sources, *_sources_in(self.library))

    @property
    def library_arguments(self) -> list[str]:
        """Without the harness. A library of one file may be one that the harness includes."""
        return self._with_flags(*_sources_in(self.library) or _sources_in(self.library / "include"))

    def _with_flags(self, *sources: Path) -> list[str]:
        defines = [f"-D{define}" for define in self.defines]
        return [
            *map(str, sources),
            f"-I{self.library}",
            f"-I{self.library}/include",
            *defines,
            *self.link_flags,
            "-lm",
        ]

    @property
    def is_cxx(self) -> bool:
        return any(source.suffix == ".cpp" for source in self.own_sources)

    @property
    def fingerprint(self) -> str:
        """Changes with the code or the seeds. The library's directory is named for its contents."""
        files = (*self.own_sources, *sorted(self.seeds.iterdir()))
        return digest(
            self.library.name, *self.defines, *(file.read_bytes().hex() for file in files)
        )


@dataclass(frozen=True)
class ProjectTarget(Target):
    """One that its own build system builds."""

    project: Project

    @property
    def arguments(self) -> list[str]:
        """For pyfuzz alone: another fuzzer needs a build by its own compiler."""
        harness = [*map(str, self.own_sources), f"-I{self.library}"] if self.own_sources else []
        return [*harness, str(build(self.project, PYFUZZ_CC).product)]


def _sources_in(directory: Path) -> tuple[Path, ...]:
    return tuple(sorted(path for end in ("c", "cc", "cpp") for path in directory.glob(f"*.{end}")))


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
    sources = expat / "expat" / "lib"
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
    sources = expat / "expat" / "xmlwf"
    _copy(sources, "xmlwf.c xmlfile.c codepage.c unixfilemap.c *.h", library)


def _gather_libpng(library: Path, libpng: Path, zlib: Path) -> None:
    _copy(libpng, "png*.c png*.h", library)
    (library / "pngtest.c").unlink()
    shutil.copy(libpng / "scripts" / "pnglibconf.h.prebuilt", library / "pnglibconf.h")
    _copy(zlib, "adler32.c crc32.c deflate.c inf*.c trees.c zutil.c *.h", library)


def _gather_libxml2(library: Path, libxml2: Path) -> None:
    scratch = library / "build"
    scratch.mkdir()
    # Without what needs another library or the network, or is far from the parser.
    unwanted = "python zlib lzma iconv icu threads modules http ftp catalog debug legacy"
    unwanted += " schemas schematron xpath xptr xinclude c14n reader writer pattern html docbook"
    run([libxml2 / "configure", *(f"--without-{part}" for part in unwanted.split())], cwd=scratch)
    _copy(libxml2, "*.c *.h", library)
    _copy(scratch, "config.h", library)
    for tree in (libxml2, scratch):
        _copy(tree, "include/libxml/*.h", library / "libxml")
    shutil.rmtree(scratch)
    for pattern in ("test*.c", "run*.c", "trio*.c", "xmllint.c", "xmlcatalog.c"):
        for path in library.glob(pattern):
            path.unlink()


def _gather_libyaml(library: Path, libyaml: Path) -> None:
    _copy(libyaml, "src/*.[ch] include/yaml.h", library)
    (library / "config.h").write_text(
        '#define YAML_VERSION_STRING "0"\n'
        + "".join(f"#define YAML_VERSION_{part} 0\n" for part in ("MAJOR", "MINOR", "PATCH"))
    )


def _gather_tinyxml2(library: Path, tinyxml2: Path) -> None:
    _copy(tinyxml2, "tinyxml2.cpp tinyxml2.h", library)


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


def _gather_re2(library: Path, _without_tables: Path) -> None:
    re2 = sources_of(RE2)
    _copy(re2, "re2/*.cc util/rune.cc util/strutil.cc", library)
    for folder in ("re2", "util"):
        _copy(re2 / folder, "*.h", library / folder)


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


def _gather_stb_vorbis(library: Path, stb: Path) -> None:
    _copy(stb, "stb_vorbis.c", library / "include")


def _gather_tinyexr(library: Path, tinyexr: Path) -> None:
    require_package("zlib1g-dev")
    _copy(tinyexr, "tinyexr.cc tinyexr.h", library / "include")
    (library / "tinyexr_with_zlib.cc").write_text(
        '#include <zlib.h>\n#define TINYEXR_USE_MINIZ 0\n#include "tinyexr.cc"\n'
    )


def _gather_libcue(library: Path, libcue: Path) -> None:
    _copy(libcue, "*.[chly]", library)
    run([require("bison", "bison"), "-d", "-o", "cue_parser.c", "cue_parser.y"], cwd=library)
    run([require("flex", "flex"), "-o", "cue_scanner.c", "cue_scanner.l"], cwd=library)
    # On the include path, its own time.h would hide the system's.
    (library / "time.h").rename(library / "cue_time.h")
    for path in library.glob("*.[ch]"):
        path.write_bytes(path.read_bytes().replace(b'"time.h"', b'"cue_time.h"'))


def _gather_brotli(library: Path, brotli: Path) -> None:
    _copy(brotli, "c/common/*.[ch] c/dec/*.[ch]", library)
    shutil.copytree(brotli / "c" / "include", library / "include")
    for path in library.glob("*.[ch]"):
        path.write_bytes(path.read_bytes().replace(b'"../common/', b'"'))


def _gather_cmark(library: Path, cmark: Path) -> None:
    scratch = library / "build"
    run([require("cmake", "cmake"), "-S", cmark, "-B", scratch, "-DCMARK_TESTS=OFF"])
    _copy(cmark, "src/*.[ch] src/*.inc", library)
    _copy(scratch, "src/*.h", library)
    shutil.rmtree(scratch)
    (library / "main.c").unlink()


def _gather_giflib(library: Path, giflib: Path) -> None:
    _copy(giflib, "?gif_lib.c gif_err.c gif_hash.[ch] gifalloc.c gif_lib*.h openbsd-*.c", library)


def _gather_pugixml(library: Path, pugixml: Path) -> None:
    _copy(pugixml, "src/*.[ch]pp", library)


def _gather_yajl(library: Path, yajl: Path) -> None:
    _copy(yajl, "src/*.[ch]", library)
    (library / "yajl_version.c").unlink()
    (library / "include").mkdir()
    _copy(yajl, "src/api/*.h", library / "include" / "yajl")
    for path in library.glob("*.[ch]"):
        path.write_bytes(path.read_bytes().replace(b'"api/', b'"yajl/'))


_PCRE2_DEFINES = ("HAVE_CONFIG_H", "PCRE2_CODE_UNIT_WIDTH=8", "SUPPORT_UNICODE")
HARNESSES = {
    EMPTY_TARGET: Recipe((), _gather_nothing),
    "cjson": Recipe(("cjson",), _gather_cjson),
    "expat": Recipe(("expat",), _gather_expat),
    "libpng": Recipe(("libpng1.6", "zlib"), _gather_libpng),
    "libxml2": Recipe(
        # The macro fixes the seed of its hash tables. Not every compiler defines it.
        ("libxml2",),
        _gather_libxml2,
        ("FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION=1",),
    ),
    "pcre2": Recipe(("pcre2",), _gather_pcre2, _PCRE2_DEFINES),
    "re2": Recipe(("re2",), _gather_re2, ("NDEBUG",)),
    "sqlite": Recipe(
        ("sqlite3",), _gather_sqlite, ("SQLITE_THREADSAFE=0", "SQLITE_OMIT_LOAD_EXTENSION")
    ),
}
UNTUNED = {
    "libyaml": Recipe(("libyaml",), _gather_libyaml, ("HAVE_CONFIG_H",)),
    "tinyxml2": Recipe(("tinyxml2",), _gather_tinyxml2),
}
"""Libraries that the fast build and the search were never tuned for."""
BUGGY = {
    "stb_vorbis": Recipe(("libstb",), _gather_stb_vorbis, tree_of=upstream_tree),
    "tinyexr": Recipe(
        ("tinyexr",), _gather_tinyexr, ("NDEBUG",), link_flags=("-lz",), tree_of=upstream_tree
    ),
    "libcue": Recipe(("libcue",), _gather_libcue, tree_of=upstream_tree),
}
"""Releases with memory errors of their own."""
FOR_GENERATION = {
    "brotli": Recipe(("brotli",), _gather_brotli),
    "cmark": Recipe(("cmark",), _gather_cmark),
    "giflib": Recipe(("giflib",), _gather_giflib),
    "pugixml": Recipe(("pugixml",), _gather_pugixml),
    "yajl": Recipe(("yajl",), _gather_yajl),
}
"""Libraries that were added for the suite of generated harnesses."""
HELD_OUT = ("brotli", "cmark", "giflib")
"""Of other kinds than those that the search was tuned on."""
DICTIONARIES = {
    "cjson": "fuzzing/json.dict",
    "libpng": "contrib/oss-fuzz/png.dict",
    "libxml2": "fuzz/xml.dict",
}
"""Where a library's source package has one."""
PROGRAMS = {
    "cjson-reader": Recipe(("cjson",), _gather_cjson, has_main=True),
    "xmlwf": Recipe(
        ("expat",), _gather_xmlwf, ("HAVE_UNISTD_H",), has_main=True, program_arguments=("@@",)
    ),
    "iostream": Recipe((), _gather_nothing, has_main=True),
    "rule-matcher": Recipe(("pcre2",), _gather_pcre2, _PCRE2_DEFINES, has_main=True),
}
CRASHERS = {
    "crash-harness": Recipe((), _gather_nothing),
    "overflow-main": Recipe((), _gather_nothing, has_main=True),
}
RECIPES = HARNESSES | UNTUNED | BUGGY | FOR_GENERATION | PROGRAMS | CRASHERS
LIBRARIES = [name for name in HARNESSES if name != EMPTY_TARGET]
PROGRAM_NAMES = (*PROGRAMS, READELF.name, "fribidi-meson")


def library_versions(name: str) -> dict[str, str]:
    packages = RECIPES[name].packages if name in RECIPES else (PROJECTS[name].package,)
    return {package: source_version(package) for package in packages}


def shipped_dictionary(name: str) -> Path | None:
    if name not in DICTIONARIES:
        return None
    return source_tree(RECIPES[name].packages[0]) / DICTIONARIES[name]


def prepare_project(project: Project) -> ProjectTarget:
    home = _TARGETS / project.inputs
    harness = _sources_in(home)
    return ProjectTarget(
        name=project.name,
        own_sources=harness,
        seeds=home / "seeds",
        library=sources_of(project),
        defines=(),
        has_main=not harness,
        program_arguments=project.program_arguments,
        project=project,
    )


def prepare(name: str) -> Target:
    """The target `name`, with its library downloaded and configured."""
    if name not in RECIPES:
        return prepare_project(PROJECTS[name])
    recipe = RECIPES[name]

    def gather(library: Path) -> None:
        announce(f"Preparing {name}")
        recipe.gather(library, *map(recipe.tree_of, recipe.packages))

    key = digest(inspect.getsource(recipe.gather), *library_versions(name).values())
    library = cached_directory(CACHE / "libraries" / f"{name}-{key}", gather)
    home = _TARGETS / name
    return Target(
        name=name,
        own_sources=_sources_in(home),
        seeds=home / "seeds",
        library=library,
        defines=recipe.defines,
        has_main=recipe.has_main,
        program_arguments=recipe.program_arguments,
        link_flags=recipe.link_flags,
    )
