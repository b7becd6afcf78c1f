"""Renders synthetic people to shards, with a contact sheet of some of them.

python -m data_prep.synthetic --data_dir=DIR [--source=BVH_FOLDER] [--frames=N] [--seed=N] [--color]
"""

from pathlib import Path

from absl import flags

from data_prep import entry, job
from data_prep.synthetic import shards
from data_prep.synthetic.people import SyntheticPeople
from refinet_jax.errors import InputError

FLAGS = flags.FLAGS
job.define_builder_flags()
flags.DEFINE_string("source", None, "A folder of CMU BVH files. Without it, every pose is made by rule.")
flags.DEFINE_string("test_source", None, "A folder of other BVH files, for a test split of held-out bodies.")
flags.DEFINE_integer("frames", 20_000, "The size of the train split.")
flags.DEFINE_integer("seed", 0, "The same seed gives the same frames.")
flags.DEFINE_boolean("color", False, "Whether to store a shaded colour image with each frame.")
flags.DEFINE_integer("height", 240, "Rows of a frame.")
flags.DEFINE_integer("width", 320, "Columns of a frame.")


def main() -> None:
    if not FLAGS.data_dir:
        raise InputError("--data_dir is required; see --help")
    motion, test_motion = (Path(path) if path else None for path in (FLAGS.source, FLAGS.test_source))
    people = SyntheticPeople(
        motion, FLAGS.frames, FLAGS.seed, FLAGS.color, height=FLAGS.height, width=FLAGS.width, skip_bad_motion=True
    )
    data_dir = Path(FLAGS.data_dir)
    job.report(data_dir, shards.build(data_dir, people, test_motion, FLAGS.check_labels))


if __name__ == "__main__":
    entry.start(main, "interrupted; no data set was written")
