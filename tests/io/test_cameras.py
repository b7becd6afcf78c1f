import json

import pytest

from refinet_jax.errors import InputError
from refinet_jax.geometry.camera import Camera
from refinet_jax.io.cameras import read_camera, write_camera

CAMERA = Camera(fx=525, fy=526, cx=319.5, cy=239.5, width=640, height=480)
OPEN3D = {"width": 640, "height": 480, "intrinsic_matrix": [525, 0, 0, 0, 526, 0, 319.5, 239.5, 1]}


@pytest.mark.parametrize("stored", [OPEN3D, {"intrinsic": OPEN3D, "extrinsic": [0] * 16}])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_reads_column_major_intrinsics(tmp_path, stored, encoding):
    (tmp_path / "c.json").write_text(json.dumps(stored, indent=1), encoding, newline="\r\n")
    assert read_camera(tmp_path / "c.json") == CAMERA


def test_reads_what_it_writes(tmp_path):
    write_camera(tmp_path / "c.json", CAMERA)
    assert json.loads((tmp_path / "c.json").read_text()) == OPEN3D


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (OPEN3D | {"intrinsic_matrix": [525, 0, 319.5, 0, 526, 239.5, 0, 0, 1]}, "column-major"),
        (OPEN3D | {"intrinsic_matrix": [525, 526, 319.5, 239.5]}, "nine numbers"),
        (OPEN3D | {"width": 640.5}, "whole numbers"),
        (OPEN3D | {"width": -1}, "positive"),
        ({"fx": 525}, "no 'intrinsic_matrix'"),
        ([1, 2], "nine numbers"),
        (b'{"width": 6', "not valid JSON"),
        (json.dumps(OPEN3D).encode("utf-16"), "save it as UTF-8"),
        (None, "No such file"),
    ],
)
def test_errors_name_the_file_and_the_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "c.json").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    with pytest.raises(InputError, match=rf"camera file .*c\.json: .*{cause}"):
        read_camera(tmp_path / "c.json")
