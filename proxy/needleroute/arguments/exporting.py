"""The part of `needleroute export` that concerns the models that write arguments."""

from pathlib import Path
from typing import Any

from needleroute.arguments.locations import NeedleLocation, locate
from needleroute.config import Config
from needleroute.routing.extra import needs_export_extra
from needleroute_runtime.errors import ModelUnavailableError


def export_writers(config: Config, needle_source: str | None, out: Path | None) -> dict[str, Any]:
    """Export the filler and Needle. Return their folders, and under "missing" why one is absent.

    A Needle that the hub does not serve is no error, but a folder that cannot be read is.
    """
    with needs_export_extra("export"):
        from needleroute_export.filler.export import export_filler
        from needleroute_export.needle.checkpoint import RELEASED
        from needleroute_export.needle.export import export_needle

    configured = locate(config.needle.model_path)
    has_needle = isinstance(configured, NeedleLocation)
    filler = locate(None) if has_needle else configured
    needle = NeedleLocation(needle_source or (configured.setting if has_needle else RELEASED))
    report: dict[str, Any] = {"filler": None, "needle": None, "missing": None}
    try:
        source = str(needle.bundle or needle.source.name)
        bundle = export_needle(source, out / needle.kind if out else needle.exported)
        report["needle"] = str(bundle.folder)
    except ModelUnavailableError as error:
        if Path(needle.source.name).is_dir():
            raise
        report["missing"] = str(error)
    assert filler.bundle is not None
    bundle = export_filler(out / filler.kind if out else filler.exported, filler.bundle)
    return report | {"filler": str(bundle.folder)}
