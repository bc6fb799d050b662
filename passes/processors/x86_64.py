"""x86-64."""

from pyfuzz.passes.processors.interface import Processor, Reading

PROCESSOR = Processor(
    machine="x86_64",
    kernel_name="x86_64",
    audit_arch=0xC000003E,
    max_page_bytes=1 << 12,
    long_double="x86_fp80",
    traps_division=True,
    splits_pairs=True,
    saturating_increment='"cmpb $${most}, $0; adcb $$0, $0", "=*m,*m,~{{flags}}"',
    readings=(
        *(
            Reading(rf"@llvm\.x86\.rd(?:rand|seed)\.{n}\(\)", True, n, "i32 1")
            for n in (16, 32, 64)
        ),
        Reading(r"@llvm\.(?:x86\.rdtsc|readcyclecounter)\(\)", False),
        Reading(r"@llvm\.x86\.rdtscp\(\)", False, second="i32 0"),
    ),
    readings_in_source=rb"_rd(?:rand|seed)(?:\d|\s*##)|(?:\b_+|_ia32_)rdtsc|readcyclecounter",
)
