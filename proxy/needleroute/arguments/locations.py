"""Where the model for a `needle.model_path` setting is kept."""

from pathlib import Path

from needleroute.routing.locations import ModelLocation
from needleroute_runtime.bundle import checksum
from needleroute_runtime.filler import model as filler
from needleroute_runtime.needle import model as needle


class FillerLocation(ModelLocation):
    kind = filler.KIND
    shipped = filler.SHIPPED
    default = "default"


class NeedleLocation(ModelLocation):
    kind = needle.KIND
    default = ""

    @property
    def exported(self) -> Path:
        """A folder's exports are named after its weights, so that a stale one is never used."""
        files = (Path(self.source.name) / name for name in needle.CONTAINERS)
        weights = next(filter(Path.is_file, files), None)
        folder = super().exported
        return folder.with_name(f"{folder.name}-{checksum(weights)[:8]}") if weights else folder


def locate(model_path: str | None) -> ModelLocation:
    """What holds no filler is taken for Needle: a bundle, a checkpoint or a hub name."""
    if not model_path or model_path == FillerLocation.default:
        return FillerLocation(FillerLocation.default)
    folder = Path(model_path).expanduser()
    graphs = (each / filler.WORDS_GRAPH for each in (folder, folder / filler.KIND))
    is_filler = any(map(Path.exists, graphs)) and not (folder / needle.KIND).exists()
    return FillerLocation(model_path) if is_filler else NeedleLocation(model_path)
