"""Loads the best backend that works: ONNX, then JAX, then keywords alone."""

import logging
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from needleroute.routing.extra import needs_export_extra
from needleroute.routing.locations import RankerLocation
from needleroute.routing.results import Backend
from needleroute_runtime.bundle import BundleError, open_bundle, write_bundle
from needleroute_runtime.errors import NeedleRouteError
from needleroute_runtime.ranker_bundle import GRAPH, KIND, SHIPPED, load_bundle, load_optimum
from needleroute_runtime.ranking import RankingModel

if TYPE_CHECKING:
    from needleroute_export.ranker import FlaxRanker

logger = logging.getLogger(__name__)
_UNAVAILABLE = (NeedleRouteError, OSError)


def load_backend(setting: str, *, reference: bool) -> tuple[RankingModel, Backend]:
    location = RankerLocation(setting)
    problems: list[str] = []
    if not reference:
        try:
            model, place = _load_onnx(location, problems)
            return model, _announce("onnx", problems, str(place))
        except _UNAVAILABLE as error:
            problems.append(str(error))
    try:
        model = _flax(location).ranking_model()
    except _UNAVAILABLE as error:
        problems.append(str(error))
        return RankingModel(), _announce("keywords", problems, setting)
    if reference:
        return model, Backend("jax", "the reference backend was asked for", setting)
    return model, _announce("jax", problems, setting)


def export_ranker(location: RankerLocation, out: Path | None) -> dict[str, Any]:
    """Export into `out`, or else to where `load_backend` looks, and report on the result."""
    folder = out / KIND if out else (location.tuned or [location.exported])[-1]
    notes = open_bundle(bundle, KIND).metadata if (bundle := location.bundle) else {}
    agreement = _flax(location).export(folder, notes)
    return {"folder": str(folder), "bytes": (folder / GRAPH).stat().st_size, **agreement}


def _load_onnx(location: RankerLocation, problems: list[str]) -> tuple[RankingModel, Path | str]:
    bundle = location.bundle
    if bundle not in (None, SHIPPED):
        return _load_own_bundle(location, bundle, problems), bundle
    damage = None
    try:
        if location.is_export_current():
            return load_bundle(location.exported), location.exported
    except BundleError as error:
        damage = error
    if bundle == SHIPPED:
        model = load_bundle(SHIPPED)
        if damage is not None:
            problems.append(f"{damage}; {_restore_shipped(location.exported)}")
        return model, SHIPPED
    try:
        export_ranker(location, None)
    except _UNAVAILABLE as error:
        try:
            return load_optimum(location.source), location.setting
        except _UNAVAILABLE:
            problems.append(str(error))
            raise
    if damage is not None:
        problems.append(f"{damage}; it was exported again")
    return load_bundle(location.exported), location.exported


def _load_own_bundle(location: RankerLocation, folder: Path, problems: list[str]) -> RankingModel:
    try:
        return load_bundle(folder)
    except BundleError as error:
        if folder not in location.tuned:  # A folder that the user named is not ours to rewrite.
            raise BundleError(f"{error}; `needleroute export --out` rebuilds it") from error
        problems.append(str(error))
    export_ranker(location, None)
    problems.append("it was exported again")
    return load_bundle(folder)


def _restore_shipped(folder: Path) -> str:
    shipped = open_bundle(SHIPPED, KIND)
    try:
        with write_bundle(folder, KIND, dict(shipped.metadata)) as staging:
            for name in shipped.checksums:
                shutil.copyfile(shipped.file(name), staging / name)
    except _UNAVAILABLE as error:
        return f"it could not be rebuilt ({error}), so the shipped model is in use"
    return "it was rebuilt from the shipped model"


def _flax(location: RankerLocation) -> "FlaxRanker":
    with needs_export_extra("running or exporting the Flax model"):
        from needleroute_export.ranker import FlaxRanker
    return FlaxRanker(location.recipe())


def _announce(name: str, problems: list[str], model: str) -> Backend:
    reason = "; ".join(dict.fromkeys(problems))
    if reason:
        logger.warning("using the %s backend: %s", name, reason)
    return Backend(name, reason, model)
