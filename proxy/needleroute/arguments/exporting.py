"""The part of `needleroute export` that concerns the models that write arguments."""

from pathlib import Path
from typing import Any

from needleroute.arguments.locations import NeedleLocation, locate
from needleroute.config import Config
from needleroute.routing.extra import needs_export_extra
from needleroute_runtime.bundle import Bundle
from needleroute_runtime.errors import ModelUnavailableError
from needleroute_runtime.filler.model import SHIPPED


def export_writers(config: Config, needle_source: str | None, out: Path | None) -> dict[str, Any]:
    """Export the filler and Needle. Return the facts about each.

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
    try:
        source = str(needle.bundle or needle.source.name)
        exported = export_needle(source, out / needle.kind if out else needle.exported)
        needle_facts = _facts(exported, "source", "head_trained", "cosine_to_flax")
    except ModelUnavailableError as error:
        if Path(needle.source.name).is_dir():
            raise
        needle_facts = {"missing": str(error)}
    exported = export_filler(
        out / filler.kind if out else filler.exported, filler.bundle or SHIPPED
    )
    return {"filler": _facts(exported, "threshold", "int8_drift"), "needle": needle_facts}


def _facts(bundle: Bundle, *keys: str) -> dict[str, Any]:
    return {"folder": str(bundle.folder), **{key: bundle.metadata[key] for key in keys}}
