"""YAML as ROS and OpenCV's FileStorage write it."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from refinet_jax.errors import InputError
from refinet_jax.io.text import open_text

MAX_BYTES = 1_000_000


class _Loader(yaml.SafeLoader):
    """Also knows OpenCV's matrices, and numbers such as 1e-3, which YAML 1.1 takes for text."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """PyYAML would keep the last of two cameras that are listed one after the other."""
        names = [str(key.value) for key, _ in node.value]
        for name in names:
            if name.lower() in ("fx", "k", "camera_matrix") and names.count(name) > 1:
                raise InputError(f"it gives {name} more than once: keep only the camera for the depth frames")
        return super().construct_mapping(node, deep)


def _matrix(loader: _Loader, node: yaml.MappingNode) -> np.ndarray:
    fields = {str(key).lower(): value for key, value in loader.construct_mapping(node, deep=True).items()}
    try:
        return np.array(fields["data"], float).reshape(int(fields["rows"]), int(fields["cols"]))
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"the matrix on line {node.start_mark.line + 1} needs rows, cols and that many numbers with decimal points"
        ) from error


_Loader.add_constructor("tag:yaml.org,2002:opencv-matrix", _matrix)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_yaml_str)  # 0000-00-00 is no date
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"), "-+.0123456789"
)


def parse_yaml(text: str) -> dict[str, Any]:
    """The first document that has anything in it, so that `rostopic echo`'s run of messages gives the first."""
    try:
        documents = yaml.load_all(re.sub(r"(?im)^\s*?%YAML\b.*", "", text), _Loader)
        document = next((each for each in documents if each is not None), None)
    except yaml.YAMLError as error:
        raise InputError(f"it is not valid YAML ({' '.join(str(error).split())})") from error
    if not isinstance(document, dict):
        raise InputError("it is not YAML with named fields")
    return document


def read_yaml(path: Path) -> dict[str, Any]:
    """The fields of a file, with each `!!opencv-matrix` as an array of its rows and columns."""
    with open_text(path, "YAML file", MAX_BYTES) as file:
        return parse_yaml(file.read())
