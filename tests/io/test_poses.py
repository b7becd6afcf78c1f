import numpy as np
import pytest

from refinet_jax.errors import InputError
from refinet_jax.io.poses import PoseWriter

XYZ = np.array([[[0.12346, -0.00001, 2], [np.nan] * 3], [[1, 1, 1], [2, 2, 2]]], np.float32)
SIGMA = np.array([[0.05, 0.1], [np.nan, 0.2]], np.float32)
HEADER = "frame,person,joint,x,y,z,sigma\n"
ROWS = "7,0,head,0.1235,0.0000,2.0000,0.0500\n7,1,head,1.0000,1.0000,1.0000,\n7,1,neck,2.0000,2.0000,2.0000,0.2000\n"


def test_rows_appear_under_the_final_name_only_at_the_end(tmp_path):
    path = tmp_path / "new" / "poses.csv"
    with PoseWriter(path) as writer:
        writer.write(7, ["head", "neck"], XYZ, SIGMA)
        writer.write(8, ["head", "neck"], XYZ[:0], SIGMA[:0])
        assert not path.exists()
    assert path.read_text() == HEADER + ROWS
    assert list(path.parent.iterdir()) == [path]


def test_names_are_not_formulas(tmp_path):
    with PoseWriter(tmp_path / "p.csv") as writer:
        writer.write(1, ["=SUM(A1,B1)"], XYZ[1:, 1:], SIGMA[1:, 1:])
    header, row = (tmp_path / "p.csv").read_text().splitlines()
    assert header == HEADER.strip()
    assert row == '1,0,"\'=SUM(A1,B1)",2.0000,2.0000,2.0000,0.2000'


def test_a_full_disk_keeps_whole_frames_and_the_old_output(tmp_path):
    path = tmp_path / "p.csv"
    path.write_text("old")
    with pytest.raises(InputError, match=r"p\.partial\.csv: No space"), PoseWriter(path) as writer:
        writer.write(7, ["head", "neck"], XYZ, SIGMA)
        write = writer._file.write

        def write_ten_bytes(data):
            write(data[:10])
            raise OSError(28, "No space left on device")

        writer._file.write = write_ten_bytes
        writer.write(8, ["head", "neck"], XYZ, SIGMA)
    assert path.read_text() == "old"
    assert writer.partial.read_text() == HEADER + ROWS


def test_nothing_is_left_when_no_frame_finished(tmp_path):
    with pytest.raises(KeyboardInterrupt), PoseWriter(tmp_path / "p.csv"):
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["p.csv", "p.partial.csv"])
def test_an_input_is_never_overwritten(tmp_path, name):
    (tmp_path / name).touch()
    (tmp_path / "link.json").symlink_to(tmp_path / name)
    with pytest.raises(InputError, match="overwrite the input"):
        PoseWriter(tmp_path / "p.csv", inputs=[tmp_path / "link.json"])


def test_other_extensions_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"must be a \.csv"):
        PoseWriter(tmp_path / "camera.json")
