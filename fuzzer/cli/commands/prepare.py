"""The commands that prepare for fuzzing: build, doctor, cmin and tmin."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from rich.text import Text

from pyfuzz import api
from pyfuzz.campaign.doctor import check_toolchain
from pyfuzz.cli.findings_view import headline
from pyfuzz.cli.main import Result
from pyfuzz.cli.paths import (
    check_output,
    input_roots,
    named_campaign,
    named_inputs,
    open_project,
    open_target,
    write_output,
)
from pyfuzz.cli.terminal import Terminal, styled
from pyfuzz.cmin import Minimizer
from pyfuzz.compiler.builds import FAST, SANITIZED
from pyfuzz.compiler.toolchain import find_toolchain
from pyfuzz.corpus.cover import Cover
from pyfuzz.corpus.inputs import check_destination, export_inputs, read_input
from pyfuzz.errors import PyfuzzError
from pyfuzz.report.text import plural, preview, short_path
from pyfuzz.target import Target


def build(options: Namespace, terminal: Terminal) -> Result:
    target = open_target(options, terminal)
    check_output(options.output, target.files)
    # Only the whole program can take a pass, and only the sanitizers fail on a saved finding.
    has_passes, has_sanitizers = bool(target.program.settings.passes), bool(target.spec.sanitizers)
    kind = SANITIZED if has_sanitizers and not has_passes else FAST
    if has_passes and has_sanitizers:
        terminal.note("With a pass, the binary has no sanitizers. `pyfuzz replay` on it has them.")
    target.build(FAST, kind)
    write_output(options.output, target.builder.export(kind, options.embed_sources))
    if options.output.is_file():
        mode = options.output.stat().st_mode
        options.output.chmod(mode | (mode & 0o444) >> 2)  # Whoever may read it may run it.
    if options.emit_llvm:
        suffix = "bc" if options.emit_llvm == "bitcode" else "ll"
        paths = [Path(f"{options.output}.{when}.{suffix}") for when in ("before", "after")]
        for path in paths:
            check_output(path, target.files)
        target.builder.emit_llvm(*map(Path.absolute, paths))
        terminal.show(f"Wrote {paths[0]} and {paths[1]}.")
    edges = int(target.fast.table.coverable.sum())
    terminal.show(f"Built {options.output}, with {plural(edges, 'edge')}.")
    return Result({"binary": str(options.output.absolute()), "edges_total": edges})


def doctor(options: Namespace, terminal: Terminal) -> Result:
    toolchain = find_toolchain(options.clang)
    passed = [f"clang {toolchain.version} at {toolchain.clang}, with lld and compiler-rt"]
    passed += check_toolchain(toolchain, terminal)
    terminal.show(*(styled("ok  ", "green") + styled(check) for check in passed))
    return Result({"clang": str(toolchain.clang), "version": toolchain.version, "checks": passed})


def cmin(options: Namespace, terminal: Terminal) -> Result:
    """With several harnesses, each gets a folder, and the figures are the sums."""
    input_roots(options)
    directory = named_campaign(options)
    instances = [each.instance for each in directory.campaigns().values()] if directory else []
    check_destination(options.output, [*options.inputs, *instances])
    project = open_project(options, terminal)
    inputs = named_inputs(options, project)
    if not (project.has_several or (directory and directory.has_members)):
        return Result(
            _cmin(project.first, inputs[next(iter(inputs))], options.output, options, terminal)
        )
    results = {}
    for name in filter(inputs.get, inputs):
        with project.sparing_others(name):
            target, output = project.targets[name], options.output / name
            results[name] = _cmin(target, inputs[name], output, options, terminal)
    each = list(results.values())
    data = (
        {key: sum(n[key] for n in each) for key in each[0] if type(each[0][key]) is int}
        if each
        else {}
    )
    data["proved_smallest"] = all(n["proved_smallest"] for n in each)
    data["set_aside"] = {path: cause for n in each for path, cause in n["set_aside"].items()}
    data["targets"] = [{"name": name} | result for name, result in results.items()]
    return Result(data).despite(project.errors)


def _cmin(
    target: Target, paths: list[Path], output: Path, options: Namespace, terminal: Terminal
) -> dict[str, Any]:
    target.find_plugins_in(paths)
    result = Minimizer(target, options.edges_only, options.solver_time).minimize(paths)
    survey = result.survey
    for path, status in survey.set_aside.items():
        terminal.note(f"Set aside {short_path(path)}: {status.words}.")
    if not result.kept:
        raise PyfuzzError("No input ran to its end, so none is kept. `pyfuzz replay` tells why.")

    written = export_inputs(result.kept, output)
    if others := len(list(output.iterdir())) - len(written):
        files = plural(others, "other file")
        terminal.note(f"{output} also holds {files}, left as it was.")
    if result.lost:
        terminal.note(
            f"{plural(result.lost, 'feature')} did not show again on replay, since the target is "
            "not deterministic. `pyfuzz cov` names the unstable lines."
        )
    kept_bytes = sum(len(each.data) for each in result.kept)
    verified = "" if result.lost else " A replay shows that nothing was lost."
    terminal.show(
        f"Kept {len(written):,} of {plural(survey.files, 'file')} ({kept_bytes:,} of "
        f"{plural(survey.bytes, 'byte')}) in {output}, with "
        f"{plural(result.edges_out, 'edge')}.\n{_proof(result.cover)}{verified}"
    )
    return {
        "files_in": survey.files,
        "files_out": len(written),
        "bytes_in": survey.bytes,
        "bytes_out": kept_bytes,
        "edges_in": result.edges_in,
        "edges_out": result.edges_out,
        "proved_smallest": result.cover.is_smallest,
        "files_lower_bound": result.cover.lower_bound,
        "features_lost": result.lost,
        "set_aside": {str(path): status.words for path, status in survey.set_aside.items()},
    }


def _proof(cover: Cover) -> str:
    if cover.is_lightest:
        return "Proved smallest: no set has fewer files, or as few with fewer bytes."
    if cover.is_smallest:
        return "No set has fewer files. More --solver-time may save bytes."
    spare = plural(len(cover.chosen) - cover.lower_bound, "file")
    return f"At most {spare} more than the smallest set. More --solver-time may close the gap."


def tmin(options: Namespace, terminal: Terminal) -> Result:
    original = read_input(options.input)
    target = open_target(options, terminal, [options.input])
    check_output(options.output, [options.input, *target.files])
    directory = named_campaign(options)
    campaigns = directory.campaigns().values() if directory else ()
    stored = [finding for each in campaigns for finding in each.findings.load()]
    same = [finding for finding in stored if finding.input.samefile(options.input)]
    data, fault = api.minimize(target, original, same[0].case().earlier if same else ())
    write_output(options.output, data)
    sizes = f"{plural(len(original), 'byte')} cut to {len(data):,}, keeping "
    terminal.show(Text.assemble(sizes, headline(fault) if fault else "its edges"))
    terminal.show(f"{options.output}: {preview(data)}")
    kind = fault.kind if fault else None
    return Result({"bytes_in": len(original), "bytes_out": len(data), "kind": kind})
