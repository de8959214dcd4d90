"""Keeps a sweep's folder for that sweep. Jobs are numbered by what is swept, so another's would land among them."""

from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser

from drivegen.datamodules.errors import InputError
from drivegen.scripts.run_folder import FREE_SETTINGS

SWEEPS = ".sweeps"
FREE_PREFIXES = tuple(f"{key}." for key in (*FREE_SETTINGS, "hydra", "workers", "ray"))


def claim_sweep_folder(words: list[str]) -> None:
    """The same sweep may go on, on other hardware too."""
    overrides = OverridesParser.create().parse_overrides(words)
    swept = [str(each.input_line) for each in overrides if each.is_sweep_override()]
    fixed = [each for each in overrides if not each.is_sweep_override()]
    shaping = [each for each in fixed if not f"{each.key_or_group.replace('/', '.')}.".startswith(FREE_PREFIXES)]
    settings = " ".join([*swept, *sorted(str(each.input_line) for each in shaping)])
    for out in [Path(str(each.value())).expanduser() for each in fixed if each.key_or_group == "out"]:
        record = out / SWEEPS / "settings.txt"
        if any(out.glob("[!.]*")) and not (record.exists() and record.read_text() == settings):
            raise InputError(
                f"{out}: already holds other files than this sweep's. Give other jobs a new out=; compare takes both."
            )
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(settings)
