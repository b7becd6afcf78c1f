"""Writes a run's newest checkpoints to one portable weights file.

python -m experiments.export --workdir=DIR --output=model.safetensors
"""

from pathlib import Path

from absl import flags

from data_prep import job
from refinet_jax.errors import InputError
from refinet_jax.io.weights import write_weights
from refinet_jax.training.checkpoints import read_run


def _main() -> None:
    given = flags.FLAGS
    if not given.workdir or not given.output.endswith(".safetensors"):
        raise InputError("give --workdir, and an --output that ends in .safetensors")
    write_weights(Path(given.output), read_run(Path(given.workdir)))
    print(f"wrote {given.output}")


if __name__ == "__main__":
    flags.DEFINE_string("workdir", None, "A run folder.")
    flags.DEFINE_string("output", "", "The weights file to write.")
    job.launch(_main)
