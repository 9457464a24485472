"""Run a network with ONNX Runtime."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

# ONNX Runtime reports usage to its maker from the moment it is imported, unless it is told not to.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

# A stored model gives its file, since bytes would stay in memory beside the runtime's own copy.
Onnx = bytes | Path
Runner = Callable[[NDArray[np.int64]], NDArray[np.float32]]


def load_network(onnx: Onnx) -> Runner:
    """A function from the ids of one text to the network's output for each."""
    options = onnxruntime.SessionOptions()
    # Requests run side by side, and spinning helper threads would only cost CPU.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    # The fused operator is slower than the two that it replaces.
    session = onnxruntime.InferenceSession(
        onnx, options, ["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
    )

    def run(ids: NDArray[np.int64]) -> NDArray[np.float32]:
        output: NDArray[np.float32] = session.run(["output"], {"ids": ids[None]})[0][0]
        return output

    return run
