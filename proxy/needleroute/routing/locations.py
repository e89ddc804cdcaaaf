"""Where the ranker for an `embedding_model` setting is kept."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from needleroute.config.routing import DEFAULT_EMBEDDING_MODEL
from needleroute.home import home
from needleroute_runtime.bundle import MANIFEST, checksum, open_bundle
from needleroute_runtime.hub import Source
from needleroute_runtime.ranker_bundle import ADAPTER, KIND, SCORER, SHIPPED, Recipe


def models_folder() -> Path:
    return home() / "models"


@dataclass(frozen=True)
class RankerLocation:
    setting: str

    @property
    def source(self) -> Source:
        folder = Path(self.setting).expanduser()
        return Source(str(folder.resolve()) if folder.is_dir() else self.setting)

    @property
    def exported(self) -> Path:
        """Where `needleroute export` writes it."""
        if self.setting == DEFAULT_EMBEDDING_MODEL:
            return models_folder() / KIND
        name = self.source.name
        label = re.sub(r"[^\w.-]", "", Path(name).name)[:60]
        return models_folder() / f"{KIND}-{label}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"

    @property
    def tuned(self) -> list[Path]:
        """The versions that `needleroute finetune` made of it, oldest first."""
        return sorted(self.tuned_folder.glob("[0-9]" * 4))

    @property
    def tuned_folder(self) -> Path:
        return self.exported.with_name(f"{self.exported.name}-tuned")

    @property
    def bundle(self) -> Path | None:
        """The bundle that defines it, or None if it is a plain checkpoint or an optimum export."""
        if tuned := self.tuned:
            return tuned[-1]
        if self.setting == DEFAULT_EMBEDDING_MODEL:
            return SHIPPED
        folder = Path(self.source.name)
        return next((each for each in (folder, folder / KIND) if (each / MANIFEST).exists()), None)

    def recipe(self) -> Recipe:
        return Recipe(self.source) if (bundle := self.bundle) is None else Recipe.of(bundle)

    def is_export_current(self) -> bool:
        """Say whether `exported` was made from today's weights. Raises if it is damaged."""
        if not self.exported.exists():
            return False
        exported = open_bundle(self.exported, KIND)
        if (bundle := self.bundle) is not None:
            wanted = open_bundle(bundle, KIND).checksums
            return all(
                exported.checksums.get(name) == wanted.get(name) for name in (ADAPTER, SCORER)
            )
        weights = Path(self.source.name) / "model.safetensors"
        return not weights.is_file() or checksum(weights) == Recipe.of(self.exported).base.sha256
