"""Building the guest: Debian's kernel and clang, conda-forge's Python, and wheels from PyPI.

Packages are only unpacked, so this needs neither root nor an emulator.
"""

import hashlib
import lzma
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
"""The same as here, so that its bytecode can be compiled here."""
PREFIX = "opt/python"
KERNELS = {"4k": "arm64", "16k": "arm64-16k"}
"""Debian's flavours, by the size of their pages."""

_PACKAGES = """
    base-files bash busybox-static coreutils dash findutils git grep make mount sed util-linux
    clang lld llvm libclang-rt-dev libc++-dev libc++abi-dev libomp-dev gdb
"""
_MODULES = ("crc32c_generic", "ext4", "virtio_blk", "9pnet_virtio", "9p")
_FIRST_SCRIPT = """#!/busybox sh
/busybox mount -t devtmpfs devices /dev
for module in /*.ko; do /busybox insmod $module; done
/busybox mount -t ext4 /dev/vda /root
/busybox mount -t 9p -o trans=virtio,msize=512000 share /root/share
exec /busybox switch_root /root /bin/sh /share/init
"""


def build(cache):
    """Returns the directory with `disk`, and a kernel and an initrd for each size of page."""
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    recipe = repr((needs, PYTHON, Path(__file__).read_text())).encode()
    image = cache / f"image-{hashlib.sha256(recipe).hexdigest()[:12]}"
    if image.exists():
        return image
    cache.mkdir(parents=True, exist_ok=True)
    for outdated in cache.glob("image-*"):
        shutil.rmtree(outdated)
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        root, draft = Path(scratch, "root"), Path(scratch, "image")
        for each in (root / "share", draft):
            each.mkdir(parents=True)
        _unpack_debian(root)
        _install_python(root / PREFIX, [*needs, "pytest", "hypothesis"])
        for pages, flavour in KERNELS.items():
            (modules,) = root.glob(f"usr/lib/modules/*-{flavour}")
            shutil.copy(root / f"boot/vmlinuz-{modules.name}", draft / f"kernel-{pages}")
            _make_initrd(root, modules, Path(scratch, pages), draft / f"initrd-{pages}")
            shutil.rmtree(modules)
        _run("mke2fs", "-q", "-t", "ext4", "-d", root, draft / "disk", "16G")
        draft.rename(image)
    return image


def _run(*command, **options):
    return subprocess.run(command, check=True, **options)


def _unpack_debian(root):
    kernels = [f"linux-image-{flavour}" for flavour in KERNELS.values()]
    archive, packages = root.with_suffix(".tar"), ",".join([*_PACKAGES.split(), *kernels])
    chosen = "--variant=extract", "--architectures=arm64", f"--include={packages}"
    _run("mmdebstrap", *chosen, "trixie", archive)
    _run("tar", "--exclude=./dev/*", "-xf", archive, "-C", root)
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")


def _install_python(prefix, requirements):
    channel = "--override-channels", "-c", "conda-forge", "--platform", "linux-aarch64"
    _run("micromamba", "create", "-qy", *channel, "-p", prefix, f"python={PYTHON}")
    library = prefix / f"lib/python{PYTHON}"
    glibcs = ["2014", *(f"_2_{minor}" for minor in range(17, 42))]
    platforms = [f"--platform=manylinux{each}_aarch64" for each in glibcs]
    chosen = "--quiet", "--only-binary=:all:", f"--target={library}/site-packages", *platforms
    _run(sys.executable, "-m", "pip", "install", *chosen, *requirements)
    subprocess.run([sys.executable, "-m", "compileall", "-qq", library], check=False)


def _make_initrd(root, modules, tree, output):
    """It only mounts the disk and the shared directory, for which Debian's kernel has modules."""
    paths = {n.name.split(".")[0]: n for n in modules.rglob("*.ko.xz")}
    codes = {}

    def add(name):
        code = lzma.decompress(paths[name].read_bytes())
        for needed in re.search(rb"\0depends=([^\0]*)", code)[1].decode().split(","):
            if needed:
                add(needed)
        codes[name] = code

    for name in filter(paths.get, _MODULES):
        add(name)
    for each in ("dev", "root"):
        (tree / each).mkdir(parents=True)
    for number, code in enumerate(codes.values()):
        (tree / f"{number:02}.ko").write_bytes(code)
    shutil.copy(root / "usr/bin/busybox", tree)
    (tree / "init").write_text(_FIRST_SCRIPT)
    (tree / "init").chmod(0o755)
    names = "\n".join(each.name for each in tree.iterdir()).encode()
    with output.open("wb") as file:
        _run("cpio", "--quiet", "-o", "-H", "newc", input=names, stdout=file, cwd=tree)
