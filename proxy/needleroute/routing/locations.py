"""Where the models that the config names are kept: shipped, exported and fine-tuned."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from needleroute.config.routing import DEFAULT_EMBEDDING_MODEL
from needleroute.home import home
from needleroute_runtime.bundle import MANIFEST, checksum, open_bundle
from needleroute_runtime.hub import Source
from needleroute_runtime.ranker_bundle import ADAPTER, KIND, LESSONS, SCORER, SHIPPED, Recipe

_VERSION = "[0-9]" * 4


def models_folder() -> Path:
    return home() / "models"


@dataclass(frozen=True)
class ModelLocation:
    setting: str
    """A hub name or a folder."""

    kind: ClassVar[str]
    shipped: ClassVar[Path | None] = None
    default: ClassVar[str]
    """The setting that stands for the shipped model."""

    @property
    def source(self) -> Source:
        folder = Path(self.setting).expanduser()
        return Source(str(folder.resolve()) if folder.is_dir() else self.setting)

    @property
    def exported(self) -> Path:
        """Where `needleroute export` writes it."""
        if self.setting == self.default:
            return models_folder() / self.kind
        name = self.source.name
        label = re.sub(r"[^\w.-]", "", Path(name).name)[:60]
        digest = hashlib.sha256(name.encode()).hexdigest()[:8]
        return models_folder() / f"{self.kind}-{label}-{digest}"

    @property
    def tuned(self) -> list[Path]:
        """The versions that `needleroute finetune` made of it, oldest first."""
        return sorted(self._tuned_folder.glob(_VERSION))

    @property
    def bundle(self) -> Path | None:
        """The bundle that defines it, or None if it is a plain checkpoint."""
        if tuned := self.tuned:
            return tuned[-1]
        if self.setting == self.default:
            return self.shipped
        folder = Path(self.source.name)
        places = (folder, folder / self.kind)
        return next((place for place in places if (place / MANIFEST).exists()), None)

    def next_version(self) -> Path:
        """Versions are numbered across all models."""
        numbers = [int(path.name[:4]) for path in models_folder().glob(f"*-tuned/{_VERSION}*")]
        return self._tuned_folder / f"{max(numbers, default=0) + 1:04}"

    def roll_back(self) -> str:
        """Set the newest tuned version aside, and name the model that is in use again."""
        newest = self.tuned[-1]
        newest.rename(newest.with_name(f"{newest.name}.rolled-back"))
        return str(self.bundle or self.setting)

    @property
    def _tuned_folder(self) -> Path:
        return self.exported.with_name(f"{self.exported.name}-tuned")


class RankerLocation(ModelLocation):
    kind = KIND
    shipped = SHIPPED
    default = DEFAULT_EMBEDDING_MODEL

    def recipe(self) -> Recipe:
        return Recipe(self.source) if (bundle := self.bundle) is None else Recipe.of(bundle)

    def is_export_current(self) -> bool:
        """Say whether `exported` was made from today's weights. Raises if it is damaged."""
        if not self.exported.exists():
            return False
        exported = open_bundle(self.exported, KIND).checksums
        if (bundle := self.bundle) is not None:
            wanted = open_bundle(bundle, KIND).checksums
            return all(
                exported.get(name) == wanted.get(name) for name in (ADAPTER, SCORER, LESSONS)
            )
        weights = Path(self.source.name) / "model.safetensors"
        return not weights.is_file() or checksum(weights) == Recipe.of(self.exported).base.sha256
