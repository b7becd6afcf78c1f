"""MP4, GIF and Rerun."""

import dataclasses

import av
import numpy as np
import pytest

from refinet_jax import drawing
from refinet_jax.geometry.camera import Camera
from refinet_jax.geometry.skeletons import BODY26
from refinet_jax.outputs import PoseWriter
from tests.outputs import readers, walker

NEAR, FAR = (walker.seen(walker.pose(place=place)) for place in ((-0.8, -3), (1, -6)))
DEPTH = walker.depth_of([walker.FLOOR, walker.WALL])
VIDEOS = pytest.mark.parametrize(("name", "read"), [("p.mp4", readers.mp4), ("p.gif", readers.gif)])


def columns_of(picture, person):
    return np.nonzero(np.abs(picture.astype(int) - drawing.person_color(person)).max(axis=-1) < 40)[1]


@VIDEOS
def test_people_keep_their_colours_in_both_views_and_gaps_keep_the_time(tmp_path, name, read):
    walker.write(tmp_path / name, {0: {0: NEAR, 1: FAR}, 1: {1: FAR, 0: NEAR}, 5: {}}, depth=DEPTH, fps=20)
    shown = read(tmp_path / name)
    assert [time for _, time in shown] == pytest.approx([0, 0.05, 0.25])
    for picture, _ in shown[:2]:
        near, far = columns_of(picture, 0), columns_of(picture, 1)
        for columns, joints in ((near, NEAR), (far, FAR)):
            assert np.median(columns[columns < 640]) == pytest.approx(4 * walker.CAMERA.project(joints)[19, 0], abs=25)
        assert near.max() < far[far > 640].min() - 300
    assert not len(columns_of(shown[2][0], 0))


@VIDEOS
def test_odd_sizes_holes_and_no_rate(tmp_path, name, read):
    camera = Camera(400, 400, 250, 240, 501, 483)
    with PoseWriter(tmp_path / name) as writer:
        for frame, value in ((0, np.nan), (1000, 2.0)):
            walker.add(writer, frame, {0: NEAR}, depth=np.full((483, 501), value), camera=camera)
    (holes, _), (wall, time) = read(tmp_path / name)
    assert holes[5, 5].max() < 10 < 200 < wall[5, 5].min() and time == pytest.approx(0.1)


def test_an_mp4_is_indexed_h264_that_ordinary_players_take(tmp_path):
    walker.write(tmp_path / "p.mp4", walker.alone([NEAR] * 3), depth=DEPTH, fps=30000 / 1001)
    with av.open(tmp_path / "p.mp4") as container:
        stream = container.streams.video[0]
        assert (stream.frames, stream.average_rate * 1001, stream.codec_context.name) == (3, 30000, "h264")
        assert next(container.decode(stream)).format.name == "yuv420p"


def test_a_camera_on_its_side_is_shown_upright(tmp_path):
    turned = dataclasses.replace(walker.CAMERA, cx=59.5, cy=79.5, width=120, height=160, turns=1)
    for name, depth, camera in (("a.gif", DEPTH, walker.CAMERA), ("b.gif", np.rot90(DEPTH), turned)):
        with PoseWriter(tmp_path / name) as writer:
            walker.add(writer, 0, {0: NEAR}, depth=depth, camera=camera)
    assert (tmp_path / "a.gif").read_bytes() == (tmp_path / "b.gif").read_bytes()


def test_rerun_gets_the_cloud_and_the_skeletons_and_clears_who_left(tmp_path):
    pytest.importorskip("rerun")
    path = tmp_path / "p.rrd"
    walker.write(path, {3: {7: NEAR}, 4: {}}, depth=walker.depth_of([walker.WALL]))
    cloud = np.array(readers.rrd(path, "/cloud", "Points3D:positions")[4])
    assert len(cloud) > 5000 and np.abs(cloud[:, 2] - 5).max() < 0.2
    np.testing.assert_allclose(readers.rrd(path, "/people/7/joints", "Points3D:positions")[3], NEAR, atol=1e-5)
    np.testing.assert_allclose(readers.rrd(path, "/people/7/bones", "LineStrips3D:strips")[3], NEAR[BODY26.bones], 1e-5)
    assert list(readers.rrd(path, "/people/7/bones", "Clear:is_recursive")) == [4]
