"""Opens ONNX graphs. This is the only module that imports onnxruntime."""

import os
from pathlib import Path
from typing import Any

from needleroute_runtime.errors import ModelUnavailableError

THREADS = min(2, os.cpu_count() or 1)


def open_session(graph: Path | bytes) -> Any:
    """Return an `onnxruntime.InferenceSession`, or raise `ModelUnavailableError`."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import onnxruntime
    except ImportError as error:
        raise ModelUnavailableError(f"onnxruntime cannot be imported: {error}") from error

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.log_severity_level = 3
    # Inputs vary in length, so pooled buffers save no time, and they are never given back.
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    # An idle proxy must use no CPU.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        return onnxruntime.InferenceSession(
            graph,
            options,
            providers=["CPUExecutionProvider"],
            # The fused kernel is slower than the two that it replaces.
            disabled_optimizers=["SkipLayerNormFusion"],
        )
    except Exception as error:  # onnxruntime's errors share no base class.
        raise ModelUnavailableError(f"onnxruntime cannot load the graph: {error}") from error
