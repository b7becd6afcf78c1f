"""Turns SimpleBaseline pose weights from PyTorch or MMPose into a 2D estimator for `--detector` and `--init`.

python -m experiments.import_detector --weights=pose.safetensors --joints=coco17 --colors=rgb --output=FILE
"""

from pathlib import Path

from absl import flags

from data_prep import entry
from refinet_jax.errors import InputError
from refinet_jax.geometry import skeletons
from refinet_jax.io.torch_weights import read_simple_baseline
from refinet_jax.io.weights import write_weights

_MPII16 = (
    "right_ankle,right_knee,right_hip,left_hip,left_knee,left_ankle,pelvis,neck,upper_neck,head_top,"
    "right_wrist,right_elbow,right_shoulder,left_shoulder,left_elbow,left_wrist"
)


def _main() -> None:
    given = flags.FLAGS
    if not (given.weights and given.joints and given.colors and given.output.endswith(".safetensors")):
        raise InputError("give --weights, --joints, --colors, and an --output that ends in .safetensors")
    if Path(given.output).resolve() == Path(given.weights).resolve():
        raise InputError("--output would overwrite --weights")
    names = _MPII16 if given.joints == "mpii16" else given.joints
    skeleton = skeletons.NAMED.get(names) or skeletons.from_joints(name.strip() for name in names.split(","))
    model = read_simple_baseline(given.weights, skeleton, given.crop_size, bgr=given.colors == "bgr")
    write_weights(given.output, model)
    print(f"wrote {given.output}")


if __name__ == "__main__":
    flags.DEFINE_string("weights", None, "A SimpleBaseline state dict, as safetensors.")
    flags.DEFINE_string("joints", None, "Its joints: coco17, mpii16, another skeleton, or their names between commas.")
    flags.DEFINE_enum("colors", None, ["rgb", "bgr"], "The order of the colours that it was trained on.")
    flags.DEFINE_integer("crop_size", 256, "The height of the crops that it was trained on.")
    flags.DEFINE_string("output", "", "The weights file to write.")
    entry.start(_main)
