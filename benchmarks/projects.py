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
    bootstrap: str = ""  # Generates `configure` in a copy of the tree. It is not timed.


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
            f'{_CMAKE} -DEXPAT_SHARED_LIBS=OFF -DEXPAT_BUILD_DOCS=OFF "$SOURCE/expat"; ninja',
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
        Project(
            "re2",
            "re2",
            f'{_CMAKE} -DRE2_BUILD_TESTING=OFF "$SOURCE"; ninja',
            product="libre2.a",
            inputs="re2",
        ),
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
