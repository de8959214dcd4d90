"""`drivegen prepare`: logs and maps into a dataset."""

from omegaconf import DictConfig

from drivegen.datamodules.clips.settings import ClipSettings, LidarSettings, SampleSettings, ViewSettings
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.preparation import prepare
from drivegen.datamodules.rendering.footage import Rendered
from drivegen.evaluators.pdms.reference import ANNOTATORS
from drivegen.evaluators.pdms.scorer import checked_device
from drivegen.scripts.application import build, path_of, settings_of


def run(config: DictConfig) -> None:
    out = path_of(config.out)
    checked_device(config.device)
    # What shapes the dataset; where it goes and who makes it do not.
    settings = {
        key: value for key, value in settings_of(config).items() if key not in ("out", "workers", "ray", "device")
    }
    for key in "clip", "view", "lidar":
        if not isinstance(settings[key], dict) and (key == "clip" or settings[key] not in (None, False)):
            raise InputError(f"{key} is {settings[key]!r}. Give its settings one by one; --help lists them.")
    samples = None
    if config.clips:
        view, lidar = settings["view"], settings["lidar"]
        samples = SampleSettings(
            ClipSettings(**settings["clip"]), view and ViewSettings(**view), lidar and LidarSettings(**lidar)
        )
    source = build(config.source)
    if config.render and source.has_sensor_files:
        source = Rendered(source)
    manifest = prepare(source, out, ANNOTATORS, settings, config.workers, samples, config.ray)
    print(f"Prepared {manifest.scenes} scenes of {len(manifest.logs)} logs in {out}")
    for note in manifest.notes:
        print(f"Note: {note}")
