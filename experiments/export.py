"""Writes a run's newest checkpoints to one portable weights file.

python -m experiments.export --workdir=DIR --output=model.safetensors
"""

from absl import flags

from data_prep import entry
from refinet_jax.errors import InputError
from refinet_jax.io.weights import write_weights
from refinet_jax.training.checkpoints import best_steps, read_run


def _main() -> None:
    given = flags.FLAGS
    if not given.workdir or not given.output.endswith(".safetensors"):
        raise InputError("give --workdir, and an --output that ends in .safetensors")
    write_weights(given.output, read_run(given.workdir, best_steps(given.workdir) if given.best else None))
    print(f"wrote {given.output}")


if __name__ == "__main__":
    flags.DEFINE_string("workdir", None, "A run folder.")
    flags.DEFINE_string("output", "", "The weights file to write.")
    flags.DEFINE_bool("best", False, "Take each module's checkpoint with the least validation error, not its newest.")
    entry.start(_main)
