"""One emulated machine with this checkout in it. It has no network, and sees only its share."""

import compileall
import shutil
import subprocess
import sys
from pathlib import Path

import pyfuzz
from tests.arm.image import PREFIX, PYTHON, ROOT

CACHE = "/root/cache"
_QEMU = [
    *("qemu-system-aarch64", "-nodefaults", "-display", "none", "-no-reboot", "-nic", "none"),
    *("-machine", "virt", "-smp", "1", "-m", "6G"),
    # What is turned off is slow to emulate.
    *("-cpu", "max,pauth=off,sve=off,sme=off,lpa2=off"),
    # The clock counts instructions, which scales every time limit of pyfuzz and of its tests.
    *("-icount", "shift=0"),
    *("-append", "console=ttyAMA0 quiet panic=-1 mitigations=off"),
]
_INIT = f"""
export PATH=/{PREFIX}/bin:/usr/bin HOME=/root LANG=C.UTF-8 PYFUZZ_CACHE={CACHE}
busybox mount -t proc proc /proc
busybox mount -t sysfs sysfs /sys
busybox mount -t devtmpfs devices /dev
mkdir /dev/shm
ln -s /proc/self/fd /dev/fd
for folder in /dev/shm /tmp; do busybox mount -t tmpfs memory $folder; done
busybox ifconfig lo up
rm -rf /checkout /{PREFIX}/lib/python{PYTHON}/site-packages/pyfuzz
busybox tar -xf /share/files.tar -C /
cd /checkout
# With random addresses, QEMU would translate clang's code anew each time it starts.
busybox linux64 -R sh /share/script < /dev/null > /share/log 2>&1
echo $? > /share/status
sync
busybox poweroff -f
"""


class Guest:
    def __init__(self, image, number):
        """Its disk lasts, and with it pyfuzz's cache."""
        self._image, self._disk = image, image / f"disk-{number}"
        self.share = image / f"share-{number}"
        self.log = self.share / "log"
        if not self._disk.exists():
            subprocess.run(["cp", "--sparse=always", image / "disk", self._disk], check=True)
        shutil.rmtree(self.share, ignore_errors=True)
        self.share.mkdir()
        _pack_checkout(self.share / "files")

    def run(self, pages, script, seconds):
        """Boot, run a shell script in the checkout, and tell whether it succeeded."""
        status = self.share / "status"
        for each in (status, self.log):
            each.unlink(missing_ok=True)
        (self.share / "init").write_text(_INIT)
        (self.share / "script").write_text(script)
        devices = [
            *("-kernel", f"kernel-{pages}", "-initrd", f"initrd-{pages}"),
            *("-drive", f"file={self._disk.name},format=raw,if=virtio,cache=unsafe"),
            *("-virtfs", f"local,path={self.share.name},mount_tag=share,security_model=none"),
            *("-serial", f"file:{self.share.name}/console"),
        ]
        subprocess.run([*_QEMU, *devices], cwd=self._image, check=True, timeout=seconds)
        return status.exists() and status.read_text() == "0\n"


def _pack_checkout(tree):
    """The package and its commands as they are installed here, and the tests."""
    package = tree / PREFIX / f"lib/python{PYTHON}/site-packages/pyfuzz"
    no_bytecode = shutil.ignore_patterns("__pycache__")
    shutil.copytree(pyfuzz.__path__[0], package, ignore=no_bytecode)
    compileall.compile_dir(package, quiet=1)
    (tree / PREFIX / "bin").mkdir()
    for command in Path(sys.executable).parent.glob("pyfuzz*"):
        copy = Path(shutil.copy(command, tree / PREFIX / "bin"))
        copy.write_text(command.read_text().replace(sys.prefix, f"/{PREFIX}"))
    for name in ("tests", "examples"):
        shutil.copytree(ROOT / name, tree / "checkout" / name, ignore=no_bytecode)
    shutil.copy(ROOT / "pyproject.toml", tree / "checkout")
    shutil.make_archive(str(tree), "tar", tree)
    shutil.rmtree(tree)
