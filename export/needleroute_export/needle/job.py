"""What fine-tuning is given, for Needle and for the filler alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from needleroute_runtime.marking import LabelledCall
from needleroute_runtime.tools import ToolSpec

PRECISION = 0.965
"""What the held-out calls must reach, for a margin over the 95% that is promised."""


@dataclass(frozen=True)
class TuningJob:
    tools: Sequence[ToolSpec]
    training: Sequence[LabelledCall]
    calibration: Sequence[LabelledCall]
    checkpoints: Path
    """Where a stopped run is resumed from."""
    steps: int | None
    seed: int
