"""TRC and C3D, and with them the time base and the files of several people."""

import numpy as np
import pytest

from refinet_jax.errors import InputError
from refinet_jax.geometry.skeletons import BODY26, Skeleton
from refinet_jax.outputs import PoseWriter
from tests.outputs import readers, walker

ROOM = walker.walking_away(frames=10)
POSES = walker.seen(ROOM)


@pytest.mark.parametrize(("name", "read"), [("p.trc", readers.trc), ("p.c3d", readers.c3d)])
def test_a_pitched_camera_gives_opensims_axes_with_missing_data_in_place(tmp_path, name, read):
    poses = walker.seen(ROOM, pitch=15)
    poses[2, -1] = np.nan
    frames = {100 + frame: {} if frame in (0, 9) else {3: poses[frame]} for frame in range(10) if frame != 5}
    walker.write(tmp_path / name, frames, depth=walker.depth_of([walker.FLOOR], pitch=15))
    expected = np.stack([ROOM[..., 2], ROOM[..., 1], -ROOM[..., 0]], axis=-1)
    expected[[0, 5, 9]] = expected[2, -1] = np.nan
    np.testing.assert_allclose(read(tmp_path / name)[1], expected, atol=0.005)


def test_someone_facing_the_camera_has_their_toes_along_x_and_their_right_along_z(tmp_path):
    walker.write(tmp_path / "p.trc", walker.alone([walker.seen(walker.pose())]), fps=None, length=1)
    at = dict(zip(BODY26.joints, readers.trc(tmp_path / "p.trc")[1][0], strict=True))
    np.testing.assert_allclose(at["right_hip"] - at["left_hip"], [0, 0, 0.2], atol=1e-3)
    np.testing.assert_allclose(at["left_big_toe"] - at["left_heel"], [0.21, 0, 0.02], atol=1e-3)


def test_headers_hold_the_rate_unit_and_awkward_names(tmp_path):
    skeleton = Skeleton("custom", ("=1+1", "gro\u00dfer zeh", "\u5934\u5934\u5934\u5934"))
    for name in ("p.trc", "p.c3d"):
        walker.write(tmp_path / name, walker.alone(POSES[:, :3]), skeleton, fps=29.97)
    table, _ = readers.trc(tmp_path / "p.trc")
    assert (table["DataRate"], table["Units"], table["Frame#"][0]) == (29.97, "m", 1)
    assert table["Markers"] == ["'=1+1", "gro\u00dfer_zeh", skeleton.joints[2]]
    assert {len(line.split("\t")) for line in (tmp_path / "p.trc").read_text().splitlines()[3:] if line} == {11}
    point = readers.c3d(tmp_path / "p.c3d")[0]["parameters"]["POINT"]
    assert (point["RATE"]["value"][0], point["UNITS"]["value"]) == (pytest.approx(29.97), ["mm"])
    assert tuple(point["LABELS"]["value"]) == skeleton.joints


@pytest.mark.parametrize(
    ("periods", "rows", "last"),
    [([0, 1.3, 1.7, 3.6, 4, 7, 8], [0, 1, 2, 3, 4, 7, 8], 8), (np.arange(7) / 2, list(range(7)), 3)],
    ids=["jitter and dropped frames", "faster than stated"],
)
def test_time_stamps_place_the_rows_and_lose_no_frame(tmp_path, periods, rows, last):
    with PoseWriter(tmp_path / "p.trc", fps=30) as writer:
        for frame, period in enumerate(periods):
            walker.add(writer, frame, {0: POSES[frame]}, time=1.7e9 + period / 30)
    table, points = readers.trc(tmp_path / "p.trc")
    assert np.flatnonzero(np.isfinite(points[:, 0, 0])).tolist() == rows
    assert table["Time"][-1] == pytest.approx(last / 30, abs=1e-5)


def test_frames_numbered_by_time_do_not_fill_the_disk(tmp_path):
    with pytest.raises(InputError, match="numbered by time"):
        walker.write(tmp_path / "p.trc", {0: {0: POSES[0]}, 33_333_333: {0: POSES[1]}})


def test_each_person_gets_a_file_and_those_of_an_older_run_go(tmp_path):
    for name in ("p.trc", "p.person8.trc", "p.personal.trc"):
        (tmp_path / name).touch()
    frames = {frame: {4: pose} for frame, pose in enumerate(POSES)}
    frames[0] = {1: POSES[0]}
    for frame in (6, 8):
        frames[frame][2] = POSES[frame] + (1, 0, 0)
    written = walker.write(tmp_path / "p.trc", frames).paths
    assert [path.name for path in written] == ["p.trc", "p.person2.from7.trc", "p.person1.trc"]
    assert set(tmp_path.iterdir()) == {*written, tmp_path / "p.personal.trc"}
    (table, main), (other_table, other) = map(readers.trc, written[:2])
    assert other_table["Time"] == table["Time"][6:9]
    np.testing.assert_allclose(other[::2] - main[6:9:2], np.broadcast_to([0, 0, -1], (2, 26, 3)), atol=0.01)
    assert readers.c3d(walker.write(tmp_path / "p.c3d", frames).paths[1])[0]["header"]["points"]["first_frame"] == 6


def test_a_c3d_of_unknown_length_stops_at_its_limit(tmp_path):
    head = Skeleton("custom", ("head",))
    with pytest.raises(InputError, match="at most 65,534"):
        walker.write(tmp_path / "p.c3d", {frame: {0: POSES[0, :1]} for frame in (0, 65_533, 65_534)}, head)
    points = readers.c3d(tmp_path / "p.partial.c3d")[1]
    assert np.flatnonzero(np.isfinite(points[:, 0, 0])).tolist() == [0, 65_533]
