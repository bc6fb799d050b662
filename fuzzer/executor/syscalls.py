"""Linux's system calls, by what they mean to the runtime. Not every processor has them all."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import system_calls

from pyfuzz.passes.processors import PROCESSOR

NUMBERS: Mapping[str, int] = system_calls.syscalls().load_arch_table(PROCESSOR.kernel_name)

CHATTR_IOCTLS = (0x40086602, 0x401C5820)
ASKING_IOCTLS = (0x5401, 0x5413)
"""They ask whether a descriptor is a terminal, and how large."""

TRACELESS = """
    read write close stat fstat lstat poll lseek rt_sigprocmask rt_sigreturn ioctl pread64 pwrite64
    readv writev access pipe select sched_yield msync mincore dup dup2 pause nanosleep getpid
    sendfile socket uname fcntl flock fsync fdatasync ftruncate getcwd readlink gettimeofday
    getrlimit getrusage sysinfo times getuid getgid geteuid getegid getppid getpgrp getgroups
    getpgid statfs fstatfs gettid time futex sched_getaffinity getdents64 restart_syscall fadvise64
    clock_gettime clock_getres clock_nanosleep newfstatat readlinkat faccessat pselect6 ppoll dup3
    pipe2 sendto recvfrom recvmsg shutdown getsockname socketpair setsockopt getsockopt capget
    epoll_create epoll_wait epoll_ctl epoll_pwait eventfd2 epoll_create1 getrandom memfd_create
    statx faccessat2
""".split()  # noqa: SIM905
"""These change only descriptors, the files behind them, and the signal mask."""

FORBIDDEN = """
    shmget shmctl semget semctl msgget msgctl mknod setpriority pivot_root adjtimex acct
    settimeofday mount umount2 swapon swapoff reboot sethostname setdomainname iopl ioperm
    init_module delete_module tkill clock_settime mq_open mq_unlink kexec_load add_key keyctl
    clock_adjtime setns finit_module kexec_file_load bpf pidfd_send_signal io_uring_setup
    move_mount mount_setattr setxattrat removexattrat file_setattr
""".split()  # noqa: SIM905
"""These affect more than the process, in ways that Landlock does not check."""

OBSTACLES = {
    **dict.fromkeys(("clone", "clone3"), "starts threads or processes"),
    **dict.fromkeys(("fork", "vfork"), "starts processes"),
    **dict.fromkeys(("kill", "tgkill"), "sends signals"),
    "execve": "runs another program",
    "wait4": "waits for processes",
}
"""Descriptions of those that most often keep an input from being reset."""


class FileArguments(NamedTuple):
    """Which arguments of a call that changes the file system name the file."""

    directory: int = -1
    path: int = -1
    flags: int = -1
    follows: bool = True


_PATH, _LINK = FileArguments(path=0), FileArguments(path=0, follows=False)
_AT = FileArguments(0, 1)

OPENS = {"open": _PATH, "openat": _AT}
"""The argument after the path tells whether the file is opened for writing."""

DIRECTORY_CHANGES = {
    **dict.fromkeys(("rename", "mkdir", "rmdir", "creat", "unlink"), _PATH),
    **dict.fromkeys(("link", "symlink"), FileArguments(path=1)),
    **dict.fromkeys(("mkdirat", "mknodat", "unlinkat", "renameat", "renameat2"), _AT),
    "linkat": FileArguments(2, 3),
    "symlinkat": FileArguments(1, 2),
    "bind": FileArguments(),
}

METADATA_CHANGES = {
    **dict.fromkeys(("truncate", "chmod", "chown", "utime", "utimes"), _PATH),
    **dict.fromkeys(("setxattr", "removexattr"), _PATH),
    **dict.fromkeys(("lchown", "lsetxattr", "lremovexattr"), _LINK),
    **dict.fromkeys(("fchmod", "fchown", "fsetxattr", "fremovexattr"), FileArguments(0)),
    **dict.fromkeys(("futimesat", "fchmodat"), _AT),
    **dict.fromkeys(("utimensat", "fchmodat2"), FileArguments(0, 1, 3)),
    "fchownat": FileArguments(0, 1, 4),
}
"""Landlock lets these through, so the runtime checks their paths."""


def present(names: Iterable[str]) -> list[str]:
    return [name for name in names if name in NUMBERS]


def name_of(number: int) -> str:
    return next((name for name in NUMBERS if NUMBERS[name] == number), f"system call {number}")
