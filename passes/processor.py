"""All that the Python code knows about the processor. runtime/x86_64.c is its counterpart in C.

pyfuzz-cc loads this for every file of a build, so it must import nothing slow.
"""

from typing import NamedTuple

NAME, MACHINE = "x86-64", "x86_64"
PAGE_BYTES = 4096
LONG_DOUBLE = "x86_fp80"

SATURATING_INCREMENT = '"cmpb $${most}, $0; adcb $$0, $0", "=*m,*m,~{{flags}}"'
"""LLVM inline assembly, with its constraints, that adds 1 to a byte in memory if below `most`."""

RANDOM_INTRINSICS = {f"llvm.x86.{op}.{n}": n for op in ("rdrand", "rdseed") for n in (16, 32, 64)}
"""Each returns a number of so many bits, and an `i32` that is 1 for success."""
CLOCK_INTRINSICS = {
    "llvm.x86.rdtsc": False,
    "llvm.x86.rdtscp": True,
    "llvm.readcyclecounter": False,
}
"""Each returns a cycle count. Those marked true also return the core's number, as an `i32`."""
ENTROPY_IN_SOURCE = rb"_rd(?:rand|seed)(?:\d|\s*##)|(?:\b_+|_ia32_)rdtsc|readcyclecounter"
"""This pattern matches C or C++ code that may use one of the intrinsics above."""

AUDIT_ARCH = 0xC000003E
FIRST_FOREIGN_SYSCALL = 0x40000000  # The numbers of the x32 ABI start here.
CHATTR_IOCTLS = (0x40086602, 0x401C5820)
ASKING_IOCTLS = (0x5401, 0x5413)
"""They ask whether a descriptor is a terminal, and how large."""

SYSCALLS = {
    "futex": 202, "kill": 62, "rt_sigqueueinfo": 129, "tgkill": 234, "socket": 41, "ioctl": 16,
    "ptrace": 101, "prctl": 157,
    "prlimit64": 302, "seccomp": 317, "landlock_create_ruleset": 444, "landlock_add_rule": 445,
}  # fmt: skip

TRACELESS = {
    "read": 0, "write": 1, "close": 3, "stat": 4, "fstat": 5, "lstat": 6, "poll": 7, "lseek": 8,
    "rt_sigprocmask": 14, "rt_sigreturn": 15, "ioctl": 16, "pread64": 17, "pwrite64": 18,
    "readv": 19, "writev": 20, "access": 21, "pipe": 22, "select": 23, "sched_yield": 24,
    "msync": 26, "mincore": 27, "dup": 32, "dup2": 33, "pause": 34, "nanosleep": 35, "getpid": 39,
    "sendfile": 40, "socket": 41, "uname": 63, "fcntl": 72, "flock": 73, "fsync": 74,
    "fdatasync": 75, "ftruncate": 77, "getcwd": 79, "readlink": 89, "gettimeofday": 96,
    "getrlimit": 97, "getrusage": 98, "sysinfo": 99, "times": 100, "getuid": 102, "getgid": 104,
    "geteuid": 107, "getegid": 108, "getppid": 110, "getpgrp": 111, "getgroups": 115,
    "getpgid": 121, "statfs": 137, "fstatfs": 138, "gettid": 186, "time": 201, "futex": 202,
    "sched_getaffinity": 204, "getdents64": 217, "restart_syscall": 219, "fadvise64": 221,
    "clock_gettime": 228, "clock_getres": 229, "clock_nanosleep": 230, "newfstatat": 262,
    "readlinkat": 267, "faccessat": 269, "pselect6": 270, "ppoll": 271, "dup3": 292, "pipe2": 293,
    "sendto": 44, "recvfrom": 45, "recvmsg": 47, "shutdown": 48, "getsockname": 51,
    "socketpair": 53, "setsockopt": 54, "getsockopt": 55, "capget": 125, "epoll_create": 213,
    "epoll_wait": 232, "epoll_ctl": 233, "epoll_pwait": 281, "eventfd2": 290, "epoll_create1": 291,
    "getrandom": 318, "memfd_create": 319, "statx": 332, "faccessat2": 439,
}  # fmt: skip
"""These system calls change only descriptors, the files behind them, and the signal mask."""

FORBIDDEN = {
    "shmget": 29, "shmctl": 31, "semget": 64, "semctl": 66, "msgget": 68, "msgctl": 71,
    "mknod": 133, "setpriority": 141, "pivot_root": 155, "adjtimex": 159, "acct": 163,
    "settimeofday": 164, "mount": 165, "umount2": 166, "swapon": 167, "swapoff": 168,
    "reboot": 169, "sethostname": 170, "setdomainname": 171, "iopl": 172, "ioperm": 173,
    "init_module": 175, "delete_module": 176, "tkill": 200, "clock_settime": 227, "mq_open": 240,
    "mq_unlink": 241, "kexec_load": 246, "add_key": 248, "keyctl": 250, "clock_adjtime": 305,
    "setns": 308, "finit_module": 313, "kexec_file_load": 320, "bpf": 321,
    "pidfd_send_signal": 424, "io_uring_setup": 425, "move_mount": 429, "mount_setattr": 442,
    "setxattrat": 463, "removexattrat": 466, "file_setattr": 469,
}  # fmt: skip
"""These system calls affect more than the process, in ways that Landlock does not check."""

OBSTACLES = {
    56: "starts threads or processes", 435: "starts threads or processes",
    57: "starts processes", 58: "starts processes", 59: "runs another program",
    61: "waits for processes", 62: "sends signals", 234: "sends signals",
}  # fmt: skip
"""Descriptions of the system calls that most often keep an input from being reset."""


class FileCall(NamedTuple):
    """A call that changes the file system, and which of its arguments name the file."""

    number: int
    directory: int = -1
    path: int = -1
    flags: int = -1
    follows: bool = True


OPENS = {FileCall(2, path=0): 1, FileCall(257, 0, 1): 2}
"""Each has the index of the argument that tells whether the file is opened for writing."""

DIRECTORY_CHANGES = {
    "rename": FileCall(82, path=0), "mkdir": FileCall(83, path=0), "rmdir": FileCall(84, path=0),
    "creat": FileCall(85, path=0), "link": FileCall(86, path=1), "unlink": FileCall(87, path=0),
    "symlink": FileCall(88, path=1), "mkdirat": FileCall(258, 0, 1), "mknodat": FileCall(259, 0, 1),
    "unlinkat": FileCall(263, 0, 1), "renameat": FileCall(264, 0, 1), "linkat": FileCall(265, 2, 3),
    "symlinkat": FileCall(266, 1, 2), "renameat2": FileCall(316, 0, 1), "bind": FileCall(49),
}  # fmt: skip

METADATA_CHANGES = {
    "truncate": FileCall(76, path=0), "chmod": FileCall(90, path=0), "fchmod": FileCall(91, 0),
    "chown": FileCall(92, path=0), "fchown": FileCall(93, 0),
    "lchown": FileCall(94, path=0, follows=False), "utime": FileCall(132, path=0),
    "setxattr": FileCall(188, path=0), "lsetxattr": FileCall(189, path=0, follows=False),
    "fsetxattr": FileCall(190, 0), "removexattr": FileCall(197, path=0),
    "lremovexattr": FileCall(198, path=0, follows=False), "fremovexattr": FileCall(199, 0),
    "utimes": FileCall(235, path=0), "fchownat": FileCall(260, 0, 1, 4),
    "futimesat": FileCall(261, 0, 1), "fchmodat": FileCall(268, 0, 1),
    "utimensat": FileCall(280, 0, 1, 3), "fchmodat2": FileCall(452, 0, 1, 3),
}  # fmt: skip
"""Landlock lets these through, so the runtime checks their paths."""
