"""The tests that depend on the processor or the kernel. All of them would take most of a day."""

WHOLE = ""

BY_PAGE_SIZE = {
    "4k": {
        **dict.fromkeys(("scan", "reset", "late_snapshot", "confinement", "containers"), WHOLE),
        **dict.fromkeys(("checks", "sanitizers", "memory_sanitizer"), WHOLE),
        **dict.fromkeys(("delivery", "semantics", "exchange"), WHOLE),
        "findings": "default_options main_programs uncaught limits_hold handlers_and_masks "
        "mends_its_fault gdb_stops tmin_keeps_the_bug",
        "cmin": "hit_counts from_a_table state_left",
        "cov": "true_to_the_source blockers_are_ranked unstable_lines",
        "platforms": "bad_division nothing_runs_on small_structure",
        "overlay": "relative_paths_lead writes_land small_stack",
        "linking": "immediate_operand names_in_assembly ifunc harness_in_a_library",
        "puzzles": "cxx_strings",
        "harnesses": "custom_mutator_can_use",
        "generation": "a_leak_on_every_error",
    },
    # The sanitizers for threads and for uninitialised memory do not run on this kernel.
    "16k": {
        "reset": "every_way large_tables",
        "checks": "each_bad_access looks_like_a_redzone",
        "findings": "main_programs mends_its_fault",
        "allocations": "keep_their_bytes",
        "edges": "never_wrap last_id",
        "puzzles": "hooks_read",
    },
}
"""For each file, words from the names of the tests to run."""


def pytest_arguments(pages):
    chosen = BY_PAGE_SIZE[pages]
    tests = (
        f"(test_{name}.py and {word or 'test'})"
        for name, words in chosen.items()
        for word in words.split(" ")
    )
    return [*(f"tests/test_{name}.py" for name in chosen), "-k", " or ".join(tests)]
