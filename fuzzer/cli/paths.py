"""The target, the inputs and the output files that a command line names."""

import json
from argparse import Namespace
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pyfuzz.campaign.project_directory import ProjectDirectory
from pyfuzz.corpus.store import write_atomically
from pyfuzz.errors import PyfuzzError
from pyfuzz.options_file import OptionsFile
from pyfuzz.progress import Progress
from pyfuzz.project import Project
from pyfuzz.report.sarif import to_sarif
from pyfuzz.sanitizers import parse_choice
from pyfuzz.spec import TargetSpec
from pyfuzz.target import Target
from pyfuzz.triage.finding import Finding
from pyfuzz.triage.staleness import warn_of_changed_sources


def named_campaign(options: Namespace) -> ProjectDirectory | None:
    words = options.target
    directory = ProjectDirectory(Path(words[0])) if len(words) == 1 else None
    return directory if directory and directory.exists() else None


def open_project(options: Namespace, progress: Progress) -> Project:
    """The command line overrides the settings that a campaign has stored."""
    override = partial(_overridden, options=options)
    if campaign := named_campaign(options):
        project = campaign.project(override, progress, is_for_run=options.command == "run")
    else:
        spec = override(TargetSpec(tuple(options.target)))
        project = Project.open(spec, progress, lambda each: override(_with_own_limits(each)))
    warn_of_changed_sources(project)
    return project


def open_target(options: Namespace, progress: Progress, inputs: Sequence[Path] = ()) -> Target:
    """For a command that needs one harness. Where its inputs are may tell which."""
    return only_target(open_project(options, progress), inputs)


def only_target(project: Project, inputs: Sequence[Path]) -> Target:
    if not project.has_several:
        return project.first
    routed = project.route(inputs, lambda _: None)
    if len(names := [name for name in routed if routed[name]]) == 1:
        return project.targets[names[0]]
    raise PyfuzzError(
        f"This command takes one harness, and the target has {len(project.specs)}: "
        f"{', '.join(project.specs)}. Name the files of one, or its folder in the campaign's "
        "`targets`."
    )


def _with_own_limits(spec: TargetSpec) -> TargetSpec:
    seconds, megabytes = map(OptionsFile(spec.files).number, ("timeout", "rss_limit_mb"))
    limits = _given(timeout_ms=seconds and 1000 * seconds, memory_mb=megabytes)
    return replace(spec, run=replace(spec.run, **limits))


def _overridden(spec: TargetSpec, options: Namespace) -> TargetSpec:
    given = vars(options)
    limits = _given(timeout_ms=given.get("timeout"), memory_mb=given.get("memory"))
    run = replace(
        spec.run,
        **limits
        | _given(
            arguments=options.arguments, mode=given.get("mode"), input_via=given.get("input_via")
        ),
        # A campaign may come from someone else, so its stored permissions are ignored.
        confined=not given.get("no_confine"),
        allow_network=bool(given.get("allow_network")),
        writable=tuple(map(_writable, given.get("allow_write") or ())),
    )
    sanitizers = given.get("sanitize")
    changes = _given(
        sanitizers=None if sanitizers is None else parse_choice(sanitizers),
        real_entropy=options.real_entropy,
        clang=options.clang,
        include=options.include and tuple(options.include),
        exclude=options.exclude and tuple(options.exclude),
        passes=options.passes and tuple(str(Path(each).absolute()) for each in options.passes),
    )
    return replace(spec, run=run, **changes)


def named_inputs(options: Namespace, project: Project) -> dict[str, list[Path]]:
    """For each harness: the files that -i names, or else the corpus of its campaign."""
    roots = input_roots(options)
    if any((routed := project.route(roots, project.progress.note)).values()):
        return routed
    raise PyfuzzError(f"There are no files in {roots[0]}. -i takes inputs, or directories of them.")


def input_roots(options: Namespace) -> list[Path]:
    """It is quick, so a command can refuse a mistake before it reads the target."""
    campaign = named_campaign(options)
    queues = [each.queue for each in campaign.campaigns().values()] if campaign else []
    if not (roots := options.inputs or queues):
        raise PyfuzzError("Name the inputs with -i, or give a campaign's directory as the target.")
    return list(roots)


def repeat_target(options: Namespace, spec: TargetSpec) -> list[str]:
    """The words that name this harness, run in the same way, in another command."""
    words = [
        *(options.target if named_campaign(options) else spec.words),
        *repeat_permissions(options),
    ]
    for name in ("timeout", "memory", "sanitize", "clang", "input_via"):
        if (value := getattr(options, name)) is not None:
            words += [f"--{name.replace('_', '-')}", str(value)]
    words += [f"--pass={each}" for each in options.passes or ()]
    words += ["--real-entropy"] * bool(options.real_entropy)
    return [*words, "--", *options.arguments] if options.arguments else words


def repeat_permissions(options: Namespace) -> list[str]:
    return [
        *(f"--allow-write={path}" for path in options.allow_write or ()),
        *["--allow-network"] * bool(options.allow_network),
        *["--no-confine"] * bool(options.no_confine),
    ]


def _writable(path: Path) -> str:
    if not path.exists():
        raise PyfuzzError(f"--allow-write {path}: it does not exist. Name the directory above it.")
    return str(path.absolute())


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def check_output(output: Path | None, inputs: Iterable[Path]) -> None:
    """Before any work is done, refuse a path that cannot be written or that is an input."""
    if output is None:
        return
    if output.is_dir():
        raise PyfuzzError(f"{output} is a directory, and a file's name is needed here.")
    if not output.parent.is_dir():
        raise PyfuzzError(f"There is no directory {output.parent}. Create it first.")
    if output.is_file():
        for path in filter(Path.exists, inputs):
            if output.samefile(path) or output.resolve().is_relative_to(path.resolve()):
                raise PyfuzzError(f"{output} is one of the command's inputs. Choose another name.")


def write_output(output: Path, data: bytes) -> None:
    """Links are followed, and pipes and devices are written to rather than replaced."""
    if output.exists() and not output.is_file():
        output.write_bytes(data)
    else:
        write_atomically(output.resolve(), data)


def write_sarif(output: Path | None, findings: Sequence[Finding], has_baseline: bool) -> None:
    if output:
        sarif = to_sarif(findings, Path.cwd(), has_baseline)
        write_output(output, json.dumps(sarif, indent=1).encode())
