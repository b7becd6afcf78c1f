import numpy as np
import pytest

from refinet_jax.errors import InputError
from refinet_jax.geometry.skeletons import ITOP15
from refinet_jax.io.labels import read_labels

HEADER = "frame,joint,x,y,z\n"
CLEAN = HEADER + "10,left_wrist,0.5,-0.25,2\n10,head,0,1,3\n2,head,1.5,1,3\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "labels.csv").write_bytes(text.encode())
        return read_labels(tmp_path / "labels.csv")

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").upper(),
        "\n" + CLEAN.replace("\n", "\n\n,,,,\n"),
        CLEAN.replace("\n", ",note\n"),
        CLEAN.replace("left_wrist", "Left Wrist"),
        CLEAN.replace("left_wrist", "LeftWrist"),
        CLEAN + "2,left_wrist,,,\n3,head,nan,NA,#N/A\n4,head,0,0,0\n",
    ],
)
def test_ordinary_resaves_read_alike(read, text):
    labels = read(text)
    assert labels.skeleton.joints == ("left_wrist", "head")
    assert labels.frames.tolist() == [2, 10]
    np.testing.assert_array_equal(labels.joints, [[[np.nan] * 3, [1.5, 1, 3]], [[0.5, -0.25, 2], [0, 1, 3]]])


def test_a_known_skeleton_gets_its_name(read):
    assert read(HEADER + "".join(f"0,{joint},0,0,2\n" for joint in ITOP15.joints)).skeleton.name == "itop15"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must name the columns"),
        ("frame,joint,x,y\n", "must name the columns"),
        (HEADER, "no labelled joints"),
        (CLEAN + "3,head,1", "line 5 has 3 cells"),
        (CLEAN + "3,head,1,5,1,5,2,5", "line 5 has 8 cells"),
        (CLEAN + "3,head,1,one,2", "line 5: x, y and z must be numbers"),
        (CLEAN + "3.5,head,1,1,2", "line 5: the frame must be a whole number"),
        (CLEAN + "3,he\tad,1,1,2", "line 5: the joint needs a printable name"),
        (CLEAN + "2,head,1,1,2", "line 5: frame 2 has head twice"),
        (HEADER + "0,head,100,200,2500", "must be in metres"),
        (HEADER + "0,head,0,1,-2.5", "away from the camera"),
    ],
)
def test_errors_name_the_file_and_the_cause(read, text, cause):
    with pytest.raises(InputError, match=rf"labels\.csv: .*{cause}"):
        read(text)
