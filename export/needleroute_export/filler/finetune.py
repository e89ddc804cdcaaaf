"""Adapts the filler to one catalogue."""

from collections.abc import Sequence
from pathlib import Path
from random import Random

from needleroute_export.filler.calibration import calibrate
from needleroute_export.filler.composing import compose
from needleroute_export.filler.export import Base, network_in, write_filler
from needleroute_export.filler.training import MEAN_BATCH, prepare, train_network
from needleroute_export.filler.variations import ValuePool, vary
from needleroute_export.needle.job import PRECISION, TuningJob
from needleroute_export.training.loop import Schedule, resumable
from needleroute_runtime.bundle import Bundle
from needleroute_runtime.marking import LabelledCall
from needleroute_runtime.tools import ToolSpec

LEARNING_RATE = 1e-3
EPOCHS = 4
MIN_STEPS, MAX_STEPS = 100, 1500
MAX_LESSONS = 12_000


def finetune_filler(start: Bundle, job: TuningJob, out_dir: Path) -> Bundle:
    """Train on from `start`, calibrate afresh and write a bundle."""
    base, random = Base(), Random(job.seed)
    lessons = _lessons(job.tools, job.training, random)
    steps = job.steps or min(MAX_STEPS, max(MIN_STEPS, EPOCHS * len(lessons) // MEAN_BATCH))
    schedule = Schedule(steps, LEARNING_RATE, seed=job.seed)
    prepared = prepare(lessons, base.int8_states)
    with resumable(job.checkpoints, (start.checksums, lessons, schedule)) as checkpoint:
        network = train_network(network_in(start), prepared, schedule, checkpoint)
    metadata = calibrate(base.int8_filler(network), {"examples": job.calibration}, PRECISION)
    return write_filler(base, network, metadata, out_dir)


def _lessons(
    tools: Sequence[ToolSpec], calls: Sequence[LabelledCall], random: Random
) -> list[LabelledCall]:
    """Add variations, and composed requests so that tools without examples are not forgotten."""
    pool, shown = ValuePool(calls), {call.tool.id for call in calls}
    calls = random.sample(calls, min(len(calls), MAX_LESSONS))
    count = min(2 * len(calls), MAX_LESSONS - len(calls))
    varied = [vary(call, pool, random) for call in random.choices(calls, k=count)]
    others = [tool for tool in tools if tool.id not in shown]
    picks = random.choices(others, k=min(len(calls), 4 * len(others))) if others else []
    return [*calls, *varied, *filter(None, (compose(tool, pool, random) for tool in picks))]
