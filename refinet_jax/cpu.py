"""How many cores there are, and what XLA is told when it compiles for them. Accelerators get no options."""

import contextlib
import os
from typing import Any

import jax

# XLA gives some kinds of operation to YNNPACK and the rest to Eigen. Eigen is the quicker at convolutions and at small
# layers.
_YNNPACK = "xla_cpu_experimental_ynn_fusion_type"
FOR_SMALL_LAYERS = {_YNNPACK: "", "xla_cpu_multi_thread_eigen": False}
FOR_LARGE_LAYERS = {_YNNPACK: "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_REDUCE"}
FOR_TRAINING = FOR_LARGE_LAYERS | {
    "xla_cpu_enable_concurrency_optimized_scheduler": False,  # It takes half as much memory again, and is no quicker.
    "xla_cpu_copy_insertion_use_region_analysis": True,  # Fewer arrays are copied before they are updated in place.
}


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def with_cpu_options(lowered: jax.stages.Lowered, options: dict[str, Any]) -> jax.stages.Compiled:
    if jax.default_backend() == "cpu":
        with contextlib.suppress(jax.errors.JaxRuntimeError):  # They only tune, and a later XLA may not know them.
            return lowered.compile(options)
    return lowered.compile()
