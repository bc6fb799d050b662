"""The LTO stage, as a program: LLVM's memory and options stay out of the fuzzing process."""

import gc
import os
import pickle
import sys
import traceback
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from pyfuzz.compiler.allocators import ALLOCATOR_FUNCTIONS
from pyfuzz.compiler.builds import OPTIONS, ROLES, Concession
from pyfuzz.compiler.jobs import TABLE, Job
from pyfuzz.compiler.toolchain import demangle
from pyfuzz.memory_file import memory_file
from pyfuzz.passes import llvm, pipelines
from pyfuzz.passes.allocations import weaken_allocator
from pyfuzz.passes.checks import add_checks, add_meters
from pyfuzz.passes.constructors import lower_constructors
from pyfuzz.passes.counters import surviving_places
from pyfuzz.passes.divisions import trap_divisions
from pyfuzz.passes.entropy import replace_entropy
from pyfuzz.passes.inlining import define_inline_functions, inline_immediate_operands
from pyfuzz.passes.ir import Module
from pyfuzz.passes.options import find_settings
from pyfuzz.passes.processors import PROCESSOR
from pyfuzz.passes.roles import find_roles
from pyfuzz.passes.selection import select_functions
from pyfuzz.passes.syntax import symbol
from pyfuzz.passes.table import Domain
from pyfuzz.passes.tabulate import mark_coverable
from pyfuzz.runtime import CUSTOM_CROSS_OVER, CUSTOM_MUTATOR

_ANALYSES = {ROLES: find_roles, OPTIONS: find_settings}


def run(job: Job) -> None:
    kind, settings = job.kind, job.settings
    module = llvm.read_bitcode(job.bitcode.read_bytes(), keep_dead_code=not kind.makes_code)
    if job.emit:
        job.emit[0].write_bytes(llvm.serialize(module, job.emit[0].suffix))
    define_inline_functions(module, job.toolchain.is_system_file)
    weaken_allocator(module, ALLOCATOR_FUNCTIONS)
    if not settings.real_entropy:
        replace_entropy(module)
    for name, text in settings.passes if kind.is_whole_program else ():
        _run_users_pass(name, text, module)
    if settings.include or settings.exclude:
        names = demangle([symbol(each.name) for each in module.functions], job.toolchain)
        select_functions(module, names, settings.include, settings.exclude)
    mutators = {f"@{CUSTOM_MUTATOR}", f"@{CUSTOM_CROSS_OVER}"}  # They are the fuzzer's code.
    module.uncounted.update(each for each in module.functions if each.name in mutators)
    table = getattr(pipelines, kind.name)(module, job.symbols, kind.has_checks)

    if job.emit:
        job.emit[1].write_bytes(llvm.serialize(module, job.emit[1].suffix))
        return
    if kind.makes_code:
        lower_constructors(module)
        if not PROCESSOR.traps_division:
            trap_divisions(module)
        last_pass = partial(add_meters, symbols=job.symbols) if kind.has_meters else None
        if kind.has_checks:
            # An unoptimised build needs the redzones only to measure objects for the solver.
            last_pass = partial(add_checks, symbols=job.symbols, checks_accesses=kind.is_optimised)
        optimise = kind.is_optimised or kind.concession is Concession.OPTIMISER
        if optimise:
            inline_immediate_operands(module)
        code = llvm.generate(module, optimise=optimise, last_pass=last_pass)
        job.output.write_bytes(code.object_file)
        if table and kind.is_optimised and not job.symbols.is_imported:
            surviving = surviving_places(code.variables, job.symbols.counters(Domain.EDGES))
            table = mark_coverable(table, surviving)
    if table:
        table.save(job.output.with_name(TABLE))


def analyse(job: Job) -> None:
    module = llvm.read_bitcode(job.bitcode.read_bytes(), locals_in_registers=True)
    define_inline_functions(module, job.toolchain.is_system_file)
    job.output.write_bytes(pickle.dumps(_ANALYSES[job.kind](module)))


def _run_users_pass(name: str, text: str, module: Module) -> None:
    namespace: dict[str, Any] = {"__name__": Path(name).stem, "__file__": name}
    try:
        exec(compile(text, name, "exec"), namespace)
        if "run" not in namespace:
            sys.exit(f"{name} must define run(module).")
        namespace["run"](module)
    except Exception as error:
        own_frames = traceback.format_tb(error.__traceback__)[1:]
        sys.exit(f"{name} failed:\n{''.join(own_frames + traceback.format_exception_only(error))}")
    if problem := llvm.find_problem(module):
        sys.exit(f"{name} left invalid IR:\n{problem}")


def main() -> None:
    """For each list of jobs on standard input, fork, and answer with the status and the errors."""
    gc.disable()  # The model is millions of objects that all live to the end.
    llvm.keep_crash_sites_apart()
    while True:
        try:
            jobs, directory, environment = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        with open(memory_file("errors"), "rb") as errors:  # noqa: PTH123
            if not (child := os.fork()):
                _work(jobs, directory, environment, errors.fileno())
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            errors.seek(0)
            pickle.dump((status, errors.read()), sys.stdout.buffer)
        sys.stdout.flush()


def _work(jobs: list[Job], directory: Path, environment: dict[str, str], errors: int) -> NoReturn:
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream, descriptor in enumerate((nothing, nothing, errors)):
        os.dup2(descriptor, stream)
    os.chdir(directory)
    os.environ.update(environment)
    for job in jobs:
        (analyse if job.kind in _ANALYSES else run)(job)
    os._exit(0)  # Freeing the model's objects one by one would take longer than a small build.


if __name__ == "__main__":
    main()
