"""64-bit ARM."""

from pyfuzz.passes.processors.interface import Processor, Reading

_RANDOM_REGISTER, _CLOCK_REGISTER = r"rndr(?:rs)?|s3_3_c2_c4_[01]", r"cnt[vp]ct(?:ss)?_el0"
_SPACE = r"(?:[ ;]|\\0[9A])*"


def _register(names: str) -> str:
    """Assembly that only reads it, between barriers, or else the intrinsic of `__arm_rsr64`."""
    barriers = rf"{_SPACE}(?:isb(?: sy)?{_SPACE})*"
    read = rf"mrs{_SPACE}\$(?:0|\{{0:x\}}){_SPACE},{_SPACE}(?:{names})"
    assembly = rf'asm [a-z ]*"{barriers}{read}{barriers}", "=&?r(?:,~[^"]*)?"\(\)'
    intrinsic = rf'@llvm\.read_(?:volatile_)?register\.i64\(metadata !\{{!"(?:{names})"\}}\)'
    return f"(?i:{assembly}|{intrinsic})"


PROCESSOR = Processor(
    machine="aarch64",
    kernel_name="arm64",
    audit_arch=0xC00000B7,
    max_page_bytes=1 << 16,
    long_double="fp128",
    traps_division=False,
    splits_pairs=False,
    saturating_increment=None,  # LLVM's own four instructions are the shortest way.
    readings=(
        Reading(r"@llvm\.aarch64\.rndr(?:rs)?\(\)", True, second="i1 false"),
        Reading(_register(_RANDOM_REGISTER), True),
        Reading(r"@llvm\.read(?:cycle|steady)counter\(\)", False),
        Reading(_register(_CLOCK_REGISTER), False),
    ),
    readings_in_source=(
        f"(?i:{_RANDOM_REGISTER}|{_CLOCK_REGISTER})|read(?:cycle|steady)counter".encode()
    ),
)
