"""The `refinet` command."""

import argparse
import importlib.metadata
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from refinet_jax.errors import InputError, one_line_errors

_INTERRUPTED = 130

_PREDICT_NOTES = """\
example:
  refinet predict --depth=depth/ --camera=camera.json --keypoints=keypoints.json --output=poses.csv

The CSV has the columns frame,person,joint,x,y,z,sigma, in metres, with x right, y down and z forward.
`frame` is the last run of digits in the depth file's name; keypoints pair with it by image_id.
`sigma` is the expected distance from the true joint.
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def _path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(os.path.expanduser(text))  # shells leave the tilde in --flag=~/file


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="refinet", description="Metric 3D human pose from a depth camera.", allow_abbrev=False)
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    commands = parser.add_subparsers(title="commands", dest="command")

    predict = commands.add_parser(
        "predict",
        help="write the 3D joints in depth frames to a CSV file",
        description="Writes the 3D joints of the people in depth frames to a CSV file.",
        epilog=_PREDICT_NOTES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    flag = predict.add_argument
    flag("--depth", type=_path, required=True, metavar="PATH", help="a 16-bit PNG of raw depth, or a folder of them")
    flag("--camera", type=_path, required=True, metavar="FILE", help="the depth frames' intrinsics, as Open3D JSON")
    flag("--output", type=_path, required=True, metavar="FILE", help="the CSV file to write")
    flag("--keypoints", type=_path, metavar="PATH", help="a 2D detector's COCO results, in the depth frames' pixels")
    flag("--skeleton", metavar="NAME", help="the keypoints' joints, if their number does not tell: coco17, own, ...")
    flag("--model", metavar="NAME|PATH", help="a shipped model's name, a weights file or a run folder")
    flag("--depth_unit", type=float, default=0.001, metavar="METRES", help="metres in one count (default: 0.001)")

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
    args = parser.parse_args(argv)
    if args.version:
        print(importlib.metadata.version("refinet-jax"))
    elif args.command == "predict":
        from refinet_jax.predict import predict

        model = args.model and os.path.expanduser(args.model)
        summary = predict(
            args.depth,
            args.camera,
            args.output,
            args.keypoints,
            model,
            args.depth_unit,
            progress=True,
            skeleton=args.skeleton,
        )
        print(f"{args.output}: {summary}")
    elif args.command == "demo":
        print(*importlib.import_module("refinet_jax.demo").run(args.output), sep="\n")
    else:
        parser.error("give a command, predict or demo")


def _with_notes(message: str, error: BaseException) -> str:
    return "; ".join([message, *getattr(error, "__notes__", ())])


def main(argv: Sequence[str] | None = None) -> None:
    with one_line_errors():
        try:
            _run(argv)
        except (InputError, OSError) as error:
            raise InputError(_with_notes(str(error), error)) from error
        except KeyboardInterrupt as interrupt:
            print(_with_notes("interrupted", interrupt), file=sys.stderr)
            sys.exit(_INTERRUPTED)
