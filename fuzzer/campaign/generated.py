"""Giving a library that has no entry point its harnesses, in the campaign's directory."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pyfuzz.campaign.project_directory import ProjectDirectory
from pyfuzz.harness.generate import generate
from pyfuzz.harness.output import Harnesses, describe_dropped, write_harnesses
from pyfuzz.progress import Progress
from pyfuzz.project import Project
from pyfuzz.report.text import plural, short_path


def supply_harnesses(
    library: Project,
    directory: ProjectDirectory,
    headers: Sequence[Path],
    seeds: Sequence[Path],
    progress: Progress,
) -> tuple[Project, Harnesses | None]:
    """Returns them too if they are new. Earlier ones serve again, with any edits of the user's."""

    def with_harnesses(files: Sequence[str | Path], flags: Sequence[str]) -> Project:
        specs = (
            replace(target.spec, harnesses=(str(n),), harness_flags=tuple(flags)) for n in files
        )
        project = Project(library.name, {each.name: each for each in specs}, target.progress)
        project.load(lambda _, spec: target.with_harness(spec.harnesses[0], flags, len(files)))
        return project

    target, place = library.first, short_path(directory.harnesses)
    named = tuple(str(each.resolve()) for each in headers)
    earlier = list(directory.specs().values()) or [target.spec]
    target.spec = replace(target.spec, api=named or earlier[0].api)
    kept = [each for spec in earlier for each in spec.harnesses if Path(each).exists()]
    if kept and target.spec.api == earlier[0].api:
        progress.note(f"Using the harnesses in {place}. Delete them to have them written anew.")
        return with_harnesses(kept, earlier[0].harness_flags), None
    if not headers:
        progress.note("The target has no entry point, so pyfuzz writes harnesses for it.")
    generation = generate(target, list(map(Path, target.spec.api)), seeds)
    if generation.plans:
        directory.reserve()
    made = write_harnesses(generation, directory.harnesses, is_home=False)
    driven = {name for each in made.files for name in each.functions}
    lines = [
        f"The harnesses in {place} call {len(driven):,} of "
        f"{plural(len(driven) + len(made.skipped), 'public function')}:",
        *(f"  {each.file.name}" for each in made.files),
    ]
    if made.dropped:
        lines.append("These calls were dropped, since they fail on nearly any input:")
        lines += (line for each, _ in made.dropped for line in describe_dropped(each))
    progress.note("\n".join(lines))
    return with_harnesses([each.file for each in made.files], made.flags), made
