"""Giving a library that has no entry point its harnesses, in the campaign's directory."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pyfuzz.cache import cached, digest
from pyfuzz.campaign.directory import CampaignDirectory
from pyfuzz.compiler.harnesses import prefix_for
from pyfuzz.harness.generate import generate, sample_seeds
from pyfuzz.harness.output import Harnesses, describe_dropped, write_harnesses
from pyfuzz.progress import Progress
from pyfuzz.report.text import plural, short_path
from pyfuzz.target import Target


def supply_harnesses(
    target: Target,
    directory: CampaignDirectory,
    headers: Sequence[Path],
    seeds: Sequence[Path],
    progress: Progress,
) -> Harnesses | None:
    """Returns them if they are new. Earlier ones serve again, with any edits of the user's."""
    place = short_path(directory.harnesses)
    named = tuple(str(each.resolve()) for each in headers)
    earlier = directory.spec() if directory.exists() else target.spec
    target.spec = replace(target.spec, api=named or earlier.api)
    kept = [each for each in earlier.harnesses if Path(each).exists()]
    if kept and target.spec.api == earlier.api:
        progress.note(f"Using the harnesses in {place}. Delete them to have them written anew.")
        target.add_harnesses(kept, earlier.harness_flags)
        return None
    if not headers:
        progress.note("The target has no entry point, so pyfuzz writes harnesses for it.")
    generation = generate(target, list(map(Path, target.spec.api)), seeds)
    if generation.plans:
        directory.instance.mkdir(parents=True, exist_ok=True)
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
    target.add_harnesses((each.file for each in made.files), made.flags)
    return made


def seeds_for_each(made: Harnesses, seeds: Sequence[Path]) -> list[Path]:
    """Some of the seeds again for each harness alone, since a seed that fails in one is lost."""
    contents = sample_seeds(seeds) or [b""]

    def write(directory: Path) -> None:
        for number, harness in enumerate(made.files):
            for index, data in enumerate(contents):
                (directory / f"{harness.file.stem}-{index}").write_bytes(prefix_for(number) + data)

    stems = [each.file.stem for each in made.files]
    return [cached(digest("seeds", stems, *contents), write)] if stems[1:] else []
