"""Real projects, and the commands by which their own build systems build them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Project:
    name: str
    package: str
    script: str  # Runs in an empty directory, with the source tree in $SOURCE.
    product: str  # The program or library to fuzz, below that directory.
    inputs: str  # The folder of `targets` with its seeds, and its harness if it needs one.
    program_arguments: tuple[str, ...] = ()
    bootstrap: str = ""  # Generates, in a copy of the tree, what a release has. It is not timed.
    bootstrap_packages: tuple[str, ...] = ("autoconf", "automake", "libtool")


_CMAKE = "cmake -G Ninja -DCMAKE_BUILD_TYPE=RelWithDebInfo"

READELF = Project(
    "readelf",
    "binutils",
    # Of BFD, readelf needs only two headers.
    """"$SOURCE/configure" --disable-nls --disable-libctf --disable-gprofng --disable-werror \
        --with-system-zlib --without-zstd --without-debuginfod
    make MAKEINFO=true configure-bfd configure-binutils all-libiberty all-libsframe
    make -C bfd bfd.h bfdver.h
    make -C binutils readelf""",
    product="binutils/readelf",
    inputs="readelf",
    program_arguments=("-a", "@@"),
)
RE2 = Project(
    "re2",
    "re2",
    f'{_CMAKE} -DRE2_BUILD_TESTING=OFF "$SOURCE"; ninja',
    product="libre2.a",
    inputs="re2",
    # Debian leaves out the generated tables. Their scripts need the system's Python.
    bootstrap="""PATH=/usr/bin:$PATH make REBUILD_TABLES=1 \
        re2/perl_groups.cc re2/unicode_casefold.cc re2/unicode_groups.cc""",
    bootstrap_packages=("python3-six", "unicode-data"),
)
PROJECTS = {
    project.name: project
    for project in (
        Project(
            "expat-autotools",
            "expat",
            '"$SOURCE/expat/configure" --disable-static --without-docbook; make',
            product="xmlwf/xmlwf",
            inputs="xmlwf",
            program_arguments=("@@",),
            bootstrap="cd expat; ./buildconf.sh",
        ),
        Project(
            "expat-cmake",
            "expat",
            # With any compiler, CMake 4 needs the policy version for a project this old, and
            # Debian's backported fixes need XML_DTD to be 1, where CMake would leave it empty.
            f"""{_CMAKE} -DCMAKE_POLICY_VERSION_MINIMUM=3.5 -DEXPAT_SHARED_LIBS=OFF \
                -DEXPAT_DTD=OFF -DCMAKE_C_FLAGS=-DXML_DTD=1 -DCMAKE_CXX_FLAGS=-DXML_DTD=1 \
                -DEXPAT_BUILD_DOCS=OFF "$SOURCE/expat"
            ninja""",
            product="xmlwf/xmlwf",
            inputs="xmlwf",
            program_arguments=("@@",),
        ),
        Project(
            "libxml2",
            "libxml2",
            # No input must be able to make it open a connection.
            """"$SOURCE/configure" --disable-shared --without-python --without-http --without-ftp
            make""",
            product="xmllint",
            inputs="xmlwf",
            program_arguments=("--noout", "@@"),
            bootstrap="autoreconf --force --install",
        ),
        RE2,
        READELF,
        Project(
            "fribidi-meson",
            "fribidi",
            'meson setup -Ddocs=false . "$SOURCE"; ninja',
            product="bin/fribidi",
            inputs="fribidi",
            program_arguments=("@@",),
        ),
    )
}
