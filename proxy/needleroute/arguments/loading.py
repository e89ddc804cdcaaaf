"""Loads the model that writes arguments: on ONNX if possible, else on JAX."""

from dataclasses import dataclass
from pathlib import Path

from needleroute.arguments.locations import FillerLocation
from needleroute.routing.extra import needs_export_extra
from needleroute.routing.locations import ModelLocation
from needleroute_runtime.bundle import open_bundle
from needleroute_runtime.calls import CallModel
from needleroute_runtime.errors import NeedleRouteError
from needleroute_runtime.filler.model import Filler
from needleroute_runtime.needle.model import NeedleModel

_UNAVAILABLE = (NeedleRouteError, OSError)


@dataclass(frozen=True)
class Loaded:
    model: CallModel | None
    backend: str
    reason: str = ""


def load_model(location: ModelLocation, *, reference: bool) -> Loaded:
    problems = []
    if not reference:
        try:
            return Loaded(onnx_model(location.kind, exported_bundle(location)), "onnx")
        except _UNAVAILABLE as error:
            problems.append(str(error))
    try:
        return Loaded(_jax_model(location), "jax", "; ".join(problems))
    except _UNAVAILABLE as error:
        return Loaded(None, "none", "; ".join(dict.fromkeys([*problems, str(error)])))


def exported_bundle(location: ModelLocation) -> Path:
    """Return the folder of the int8 bundle, exporting a plain checkpoint on its first use."""
    if (bundle := location.bundle) is not None:
        return bundle
    folder = location.exported
    try:
        open_bundle(folder, location.kind).verify()
    except NeedleRouteError:
        with needs_export_extra("exporting Needle"):
            from needleroute_export.needle.export import export_needle
        export_needle(location.source.name, folder)
    return folder


def onnx_model(kind: str, folder: Path) -> CallModel:
    model = Filler if kind == FillerLocation.kind else NeedleModel
    return model.from_bundle(open_bundle(folder, kind))


def _jax_model(location: ModelLocation) -> CallModel:
    with needs_export_extra("JAX"):
        from needleroute_export.filler.export import reference_filler
        from needleroute_export.needle.checkpoint import load_checkpoint
        from needleroute_export.needle.jax_backend import reference_model

    source = str(location.bundle or location.source.name)
    if location.kind == FillerLocation.kind:
        return reference_filler(open_bundle(Path(source), location.kind))
    return reference_model(load_checkpoint(source))
