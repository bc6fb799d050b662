"""The dictionary, seeds and settings that OSS-Fuzz builds leave beside a binary."""

import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pyfuzz.cache import cached, digest
from pyfuzz.campaign.options import CampaignOptions
from pyfuzz.errors import PyfuzzError
from pyfuzz.options_file import OptionsFile

MAX_UNPACKED_BYTES = 4 << 30


def with_oss_fuzz_files(options: CampaignOptions, files: Sequence[Path]) -> CampaignOptions:
    settings = OptionsFile(files)
    options = replace(options, max_length=options.max_length or settings.number("max_len"))
    if settings.path and (name := settings.section("libfuzzer").get("dict")):
        options = replace(
            options, dictionaries=(*options.dictionaries, settings.path.parent / name)
        )
    for file in files:
        dictionary, seeds = (
            file.with_name(file.name + end) for end in (".dict", "_seed_corpus.zip")
        )
        if dictionary.is_file():
            options = replace(options, dictionaries=(*options.dictionaries, dictionary))
        if seeds.is_file():
            options = replace(options, seeds=(*options.seeds, _unpacked(seeds)))
    return options


def _unpacked(archive: Path) -> Path:
    def unpack(directory: Path) -> None:
        with zipfile.ZipFile(archive) as packed:
            if sum(member.file_size for member in packed.infolist()) > MAX_UNPACKED_BYTES:
                raise zipfile.BadZipFile(f"it unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB")
            packed.extractall(directory)

    status = archive.stat()
    try:
        return cached(digest(archive, status.st_size, status.st_ctime_ns), unpack)
    except (zipfile.BadZipFile, RuntimeError) as error:
        raise PyfuzzError(f"Cannot use {archive}: {error}. Mend it, or move it away.") from error
