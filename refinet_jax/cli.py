"""The `refinet` command."""

import argparse
import importlib.metadata
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import jax

from refinet_jax.compiled import keep_compiled
from refinet_jax.errors import InputError, one_line_errors
from refinet_jax.io.images import silence_pillow

_INTERRUPTED = 130

_PREDICT_NOTES = """\
examples:
  refinet predict --depth=depth/ --camera=camera.json --keypoints=keypoints.json --output=poses.csv
  refinet predict --depth=depth/ --camera=525,525,319.5,239.5 --fps=30 --output=overlay.mp4
  refinet predict --depth=take.bag --output=walk.trc

The CSV has the columns frame,person,joint,x,y,z,sigma, in metres, with x right, y down and z forward.
`frame` is the last run of digits in the depth file's name; keypoints and colour pair with it by number.
`sigma` is the expected distance from the true joint. In a video, `person` is an id and `time` is added.
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


class _BadValue(argparse.ArgumentTypeError, InputError):
    """One line under any flag parser."""


def _path(text: str) -> Path:
    if not text:
        raise _BadValue("the path is empty")
    return Path(os.path.expanduser(text))  # shells leave the tilde in --flag=~/file


def _size(text: str) -> tuple[int, int]:
    if not (size := re.fullmatch(r"([1-9]\d{0,5})[x,]([1-9]\d{0,5})", text.lower())):
        raise _BadValue(f"expected a width and height such as 1920x1080, got {text!r}")
    return int(size[1]), int(size[2])


def _one_of(meanings: dict[str, Any]) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        if text.lower() not in meanings:
            raise _BadValue(f"expected {' or '.join(meanings)}, got {text!r}")
        return meanings[text.lower()]

    return parse


class Flag(NamedTuple):
    help: str
    metavar: str | None = None
    parse: Callable[[str], Any] | None = None
    """None for a switch."""


SETUP_FLAGS = {
    "color_camera": Flag("a colour camera that the depth is not aligned to: a file, or fx,fy,cx,cy", "FILE", _path),
    "extrinsics": Flag("the transform from the depth camera to the colour camera, in metres", "FILE", _path),
    "color_size": Flag("the colour images' size, if the camera file has several or none", "WxH", _size),
    "keypoints_in": Flag(
        "whose pixels the keypoints are in, if both cameras are known (default: whichever fits)",
        "color|depth",
        _one_of({"color": "color", "depth": "depth"}),
    ),
    "aligned": Flag(
        "whether the depth was aligned to colour, if its size does not tell",
        "yes|no",
        _one_of({"yes": True, "no": False}),
    ),
    "rectified": Flag("the frames are ROS's image_rect: take the camera file's P, not K and D"),
    "turns": Flag(
        "the clockwise quarter turns that stand the images upright", "0|1|2|3", _one_of({str(n): n for n in range(4)})
    ),
    "mirrored": Flag("the images show the scene as a mirror does"),
}
"""The fields of `recording.Setup`, which the folder builder takes too."""


def _add_predict_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("--depth", type=_path, required=True, metavar="PATH", help="PNG, TIFF, PGM or NumPy depth, a folder, or a bag")
    flag("--camera", type=_path, default=None, metavar="FILE", help="a camera file, or fx,fy,cx,cy (default: a bag's)")
    outputs = "a .csv, .jsonl, .npz, .trc, .c3d, .bvh, .mp4, .gif or .rrd file to write"
    flag("--output", type=_path, required=True, metavar="FILE", help=outputs)
    keypoints = "COCO results, OpenPose, MMPose, AlphaPose, CSV or .npy (default: find people in the depth)"
    flag("--keypoints", type=_path, metavar="PATH", help=keypoints)
    flag("--skeleton", metavar="NAME", help="the keypoints' joints, if their number does not tell: coco17, own, ...")
    flag("--fps", type=float, help="the frames are a video at this rate: track and smooth (default: a bag's stamps)")
    unit = "metres in one depth value (default: the bag's or camera file's, else 0.001, or 1 for floats)"
    flag("--depth_unit", type=float, metavar="METRES", help=unit)
    flag("--topic", metavar="NAME", help="a bag's depth topic, or an .npz file's array, if there are several")

    flag = parser.add_argument_group("model").add_argument
    flag(
        "--model", type=os.path.expanduser, metavar="NAME|PATH", help="a shipped model, a weights file or a run folder"
    )
    flag(
        "--detector", type=os.path.expanduser, metavar="RUN", help="a trained 2D estimator's run folder or weights file"
    )
    flag("--color", type=_path, metavar="PATH", help="colour frames for the 2D estimator: a file, folder or bag topic")
    unchecked = "do not refuse a depth unit or intrinsics that seem wrong"
    flag("--nocheck_scale", dest="check_scale", action="store_false", default=True, help=unchecked)

    flag = parser.add_argument_group("cameras and mounting").add_argument
    for name, (text, metavar, parse) in SETUP_FLAGS.items():
        if parse is None:
            flag(f"--{name}", action="store_true", help=text)
        else:
            flag(f"--{name}", type=parse, metavar=metavar, help=text)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="refinet", description="Metric 3D human pose from a depth camera.", allow_abbrev=False)
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    commands = parser.add_subparsers(title="commands", dest="command")

    predict = commands.add_parser(
        "predict",
        help="write the 3D joints in a depth recording to a file",
        description="Writes the 3D joints of the people in a depth recording to a file.",
        epilog=_PREDICT_NOTES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    _add_predict_flags(predict)

    demo = commands.add_parser(
        "demo",
        help="run on the bundled sample",
        description="Runs on the bundled sample and prints the paths of the files that it wrote.",
        allow_abbrev=False,
    )
    demo.add_argument(
        "--output", type=_path, default="refinet_demo", metavar="DIR", help="where to write (default: ./refinet_demo)"
    )
    return parser


def _run(argv: Sequence[str] | None) -> None:
    parser = _parser()
    given = vars(parser.parse_args(argv))
    version, command = given.pop("version"), given.pop("command")
    if version:
        print(importlib.metadata.version("refinet-jax"))
    elif command == "predict":
        from refinet_jax.predict import predict

        print(f"{given['output']}: {predict(**given, progress=True)}")
    elif command == "demo":
        print(*importlib.import_module("refinet_jax.demo").run(given["output"]), sep="\n")
    else:
        parser.error("give a command, predict or demo")


def _with_notes(message: str, error: BaseException) -> str:
    return "; ".join([message, *getattr(error, "__notes__", ())])


def main(argv: Sequence[str] | None = None) -> None:
    silence_pillow()
    if argv is None:  # The process is the command's own.
        keep_compiled()
        # On Intel processors XLA logs a false alarm for each cached program: github.com/openxla/xla/issues/44565
        jax.config.update("jax_logging_level", jax.config.values["jax_logging_level"] or "CRITICAL")
    with one_line_errors():
        try:
            _run(argv)
        except (InputError, OSError) as error:
            raise InputError(_with_notes(str(error), error)) from error
        except KeyboardInterrupt as interrupt:
            print(_with_notes("interrupted", interrupt), file=sys.stderr)
            sys.exit(_INTERRUPTED)
