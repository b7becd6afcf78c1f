import json

import numpy as np
import pytest

from refinet_jax.errors import InputError
from refinet_jax.geometry import skeletons
from refinet_jax.geometry.skeletons import COCO17
from refinet_jax.io import detections
from refinet_jax.io.keypoints import read_keypoints

# Three frames of two people, the surer one first.
PEOPLE = np.arange(3 * 2 * 17 * 3).reshape(3, 2, 17, 3) + 10.5
PEOPLE[..., 2] = [[0.75], [0.5]]
PEOPLE[1, 0, 9] = 0


def dump(path, content):
    path.write_text(json.dumps(content))
    return path


def table(folder, rows):
    (folder / "k.csv").write_text("\n".join(",".join(map(str, row)) for row in rows) + "\n")
    return folder / "k.csv"


def each(frames):
    return [(frame, i, PEOPLE[n, i]) for n, frame in enumerate(frames) for i in (1, 0)]


def coco(folder, frames):
    return dump(folder / "k.json", [{"image_id": f, "keypoints": p.ravel().tolist()} for f, _, p in each(frames)])


def alphapose(folder, frames):
    more = {"score": 2.9, "box": [1, 2, 3, 4], "idx": [0.0]}
    entries = [{"image_id": f"C:\\v2\\{f}.jpg", "keypoints": p.ravel().tolist()} | more for f, _, p in each(frames)]
    dump(folder / "alphapose-results.json", entries)
    return folder


def openpose_image(people):
    entries = [{"person_id": [-1], "pose_keypoints_2d": p.ravel().tolist(), "face_keypoints_2d": []} for p in people]
    return {"version": 1.3, "people": entries}


def openpose_images(folder, frames, digits=5):
    dump(folder / "settings2.json", {})
    for frame, people in zip(frames, PEOPLE, strict=True):
        dump(folder / f"take2_{frame:0{digits}}_keypoints.json", openpose_image(people))
    return folder


def openpose_video(folder, _):
    return openpose_images(folder, range(3), 12)


def instances(people):
    return [
        {"keypoints": p[:, :2].tolist(), "keypoint_scores": p[:, 2].tolist(), "bbox": [[1, 2, 3, 4]], "bbox_score": 1}
        for p in people
    ]


def mmpose_inferencer(folder, _):
    return dump(folder / "k.json", [{"frame_id": i, "instances": instances(p)} for i, p in enumerate(PEOPLE)])


def mmpose_demo(folder, _):
    meta = {"num_keypoints": 17, "keypoint_id2name": dict(enumerate(COCO17.joints))}
    frames = [{"frame_id": i, "instances": instances(p)} for i, p in enumerate(PEOPLE, 1)]
    return dump(folder / "k.json", {"meta_info": meta, "instance_info": frames})


def mmpose_images(folder, frames):
    for frame, people in zip(frames, PEOPLE, strict=True):
        dump(folder / f"{frame}.JSON", instances(people))
    return folder


def long_named(folder, frames):
    rows = [(*p[j], f, i, COCO17.joints[j]) for j in reversed(range(17)) for f, i, p in each(frames) if p[j].any()]
    return table(folder, [("x", "y", "score", "frame", "person", "joint"), *rows])


def long_numbered(folder, frames):
    rows = [(f"{f}.png", i, j, *p[j], 9) for f, i, p in each(frames) for j in range(17)]
    return table(folder, [("Image", "Track ID", "Keypoint", "X (px)", "Y (px)", "Confidence", "z"), *rows])


def wide_named(folder, frames):
    names = [joint.title().replace("eft_", "").replace("ight_", "") for joint in COCO17.joints[::-1]]
    header = [f"{name}_{axis}" for name in names for axis in ("x", "y", "conf")]
    return table(folder, [("", "frame", *header), *((0, f, *p[::-1].ravel()) for f, _, p in each(frames))])


def wide_numbered(folder, frames):
    header = [f"{axis}{joint}" for axis in "xyv" for joint in range(1, 18)]
    return table(folder, [("frame", *header), *((f, *p.T.ravel()) for f, _, p in each(frames))])


def npy(folder, _):
    np.save(folder / "k.npy", np.pad(PEOPLE, [(0, 0), (0, 1), (0, 0), (0, 0)], constant_values=np.nan))
    return folder / "k.npy"


def npy_folder(folder, frames):
    for frame, people in zip(frames, PEOPLE, strict=True):
        np.save(folder / f"{frame}.npy", people)
    return folder


COUNTED = [openpose_video, mmpose_inferencer, mmpose_demo, npy]
TABLES = [long_named, long_numbered, wide_named, wide_numbered]
NAMED = [coco, alphapose, openpose_images, mmpose_images, npy_folder, *TABLES]


def assert_read(path, frames, people=PEOPLE):
    found = read_keypoints(path, frames)
    np.testing.assert_array_equal([found.at(frame) for frame in frames], people)


@pytest.mark.parametrize("frames", [(0, 1, 2), (1, 2, 10)])
@pytest.mark.parametrize("save", NAMED + COUNTED)
def test_every_format_gives_the_same_people(tmp_path, save, frames):
    assert_read(save(tmp_path, frames), frames)


@pytest.mark.parametrize("save", NAMED + COUNTED)
def test_a_missing_depth_file_shifts_nothing(tmp_path, save):
    assert_read(save(tmp_path, (20, 21, 22)), (20, 22), PEOPLE[::2])


@pytest.mark.parametrize(
    ("ours", "theirs"), [((0, 1, 2), (1, 2, 3)), ((1, 2, 3, 4, 5), (0, 1, 2)), ((5, 6, 7), (7, 8, 9))]
)
def test_numbers_from_another_start_are_refused(tmp_path, ours, theirs):
    with pytest.raises(InputError, match="count from different starts"):
        read_keypoints(coco(tmp_path, theirs), ours)


@pytest.mark.parametrize("frames", [(1, 2), (1, 2, 3, 4), (20, 21)])
@pytest.mark.parametrize("save", COUNTED)
def test_a_count_that_does_not_fit_is_refused(tmp_path, save, frames):
    with pytest.raises(InputError, match=f"3 frames in a row, but there are {len(frames)} depth frames"):
        read_keypoints(save(tmp_path, frames), frames)


def test_a_video_that_lacks_its_first_frame_is_not_paired_one_off(tmp_path):
    (openpose_video(tmp_path, None) / "take2_000000000000_keypoints.json").unlink()
    assert read_keypoints(tmp_path, (0, 1, 2)).frames.tolist() == [1, 1, 2, 2]
    with pytest.raises(InputError, match="which goes with which is not known"):
        read_keypoints(tmp_path, (1, 2, 3))


def test_a_frame_with_nobody_keeps_its_place(tmp_path):
    dump(openpose_video(tmp_path, None) / "take2_000000000000_keypoints.json", openpose_image([]))
    found = read_keypoints(tmp_path, (1, 2, 3))
    assert [len(found.at(frame)) for frame in (1, 2, 3)] == [0, 2, 2]


@pytest.mark.parametrize(
    "content",
    [
        openpose_image(PEOPLE[0]),
        {"version": 0.1, "bodies": [{"joints": p.ravel().tolist()} for p in PEOPLE[0]]},
        {"meta_info": {}, "instance_info": instances(PEOPLE[0])},
    ],
)
def test_one_image_goes_with_one_depth_frame_only(tmp_path, content):
    assert_read(dump(tmp_path / "take2.json", content), [7], PEOPLE[:1])
    with pytest.raises(InputError, match="one image's people"):
        read_keypoints(tmp_path / "take2.json", [1, 2])


def test_rows_of_an_array_are_people_for_one_frame_and_frames_for_several(tmp_path):
    np.save(path := tmp_path / "coco17.npy", PEOPLE[0])
    assert_read(path, [4], PEOPLE[:1])
    assert_read(path, [4, 5], PEOPLE[0, :, None])


def test_arrays_without_scores_and_mediapipes_four_columns(tmp_path):
    np.save(path := tmp_path / "k.npy", np.full((17, 2), 30))
    assert read_keypoints(path).people.tolist() == [[[30, 30, 1]] * 17]
    np.save(path, [[0.5, 0.25, -0.3, 0.75]] * 33)
    assert read_keypoints(path).people.tolist() == [[[0.5, 0.25, 0.75]] * 33]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.array([[0.5, 0.25, -0.3]] * 33), "like a z coordinate"),
        (np.array([[-0.5, 0.25, 2]] * 17), "like metres"),
        (np.ones((5, 51)), "x, y and a score"),
        (np.full((17, 3), None), "pickles are not loaded"),
        (np.ones((1, 101, 17, 3)), "the limit is 100"),
    ],
)
def test_other_arrays_are_refused(tmp_path, values, cause):
    np.save(tmp_path / "k.npy", values)
    with pytest.raises(InputError, match=rf"k\.npy: .*{cause}"):
        read_keypoints(tmp_path / "k.npy")


def test_openposes_centred_range_and_its_fifteen_joints(tmp_path):
    found = read_keypoints(dump(tmp_path / "k.json", openpose_image([np.array([[0.5, -0.5, 1]] * 14 + [[0, 0, 0]])])))
    assert found.people.tolist() == [[[0.75, 0.25, 1]] * 14 + [[0, 0, 0]]]
    assert found.skeleton.joints[3] == "right_elbow"


@pytest.mark.parametrize("save", TABLES)
def test_a_spreadsheets_save_reads_the_same(tmp_path, save):
    text = save(tmp_path, (1, 2, 3)).read_text().replace(",", ";").replace(".5", ",5").replace(".75", ",75")
    text = "\ufeffTake 2\n;;\n" + text.replace(".0", "").upper().replace("\n", "\n\n;;;\n", 3)
    (tmp_path / "K.CSV").write_bytes(text.replace("\n", "\r\n").encode())
    assert_read(tmp_path / "K.CSV", (1, 2, 3))


def test_names_place_the_joints_of_a_table(tmp_path):
    header = ("frame", "joint", "x", "y")
    found = read_keypoints(table(tmp_path, [header, (0, "Wrist_L", 7, 8), (0, "r knee", 9, 10), (0, "neck", "NA", "")]))
    assert found.people[0, found.skeleton.indices(["left_wrist", "right_knee"])].tolist() == [[7, 8, 1], [9, 10, 1]]
    assert np.count_nonzero(found.people) == 6 and found.skeleton == skeletons.ITOP15
    assert read_keypoints(table(tmp_path, [header, (0, "Tail Tip", 7, 8)])).skeleton.joints == ("tail_tip",)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["0,nose,1,2", "0,Nose,3,4"], "nose twice .* a column named person"),
        (["0,5,1,2", "0,7,3,4"], "joint numbers from 5 to 7 do not tell"),
        (["0,nose,1.5,2", '1,nose,"1,234",2'], "line 3: .*thousands"),
        (["0,nose,1,2", "1,neck,3,4"], "no person has two joints"),
        (["0,nose,1,5,2,5"], "line 2 has 6 cells"),
        (["0,nose,left,2"], "line 2: .*must be numbers"),
        (["0.033,nose,1,2"], "line 2: the frame must be a whole number"),
    ],
)
def test_ambiguous_tables_are_refused(tmp_path, rows, cause):
    with pytest.raises(InputError, match=rf"k\.csv: .*{cause}"):
        read_keypoints(table(tmp_path, [["frame,joint,x,y"], *([row] for row in rows)]))


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_KEYPOINTS", "MAX_PEOPLE"])
@pytest.mark.parametrize("save", [openpose_video, mmpose_demo, long_named, wide_named, npy])
def test_limits_hold_in_every_format(tmp_path, monkeypatch, save, limit):
    monkeypatch.setattr(detections, limit, 1)
    with pytest.raises(InputError, match="limit"):
        read_keypoints(save(tmp_path, (0, 1, 2)))


@pytest.mark.parametrize(
    "columns",
    [
        "rank,x,y,visible",
        "rank,x_pixel,y_pixel,confidence_score",
        "score,x,y,keypoint_conf",
        "score,keypoint_x,keypoint_y,keypoint_score",
    ],
)
def test_a_joints_score_under_other_names(tmp_path, columns):
    path = table(tmp_path, [["frame,joint", columns], [0, "nose", 0.9, 5, 6, 0.5], [0, "left_eye", 0.9, 7, 8, 0]])
    assert read_keypoints(str(path)).people[0, :2].tolist() == [[5, 6, 0.5], [0, 0, 0]]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("joint,u,v,score", "nose,5,6,0.5"),
        ("joint,u,v,keypoint_score", "nose,5,6,0.5"),
        ("joint,pixel_u,pixel_v,score", "nose,5,6,0.5"),
        ("joint,x,y,z,u,v,c", "nose,0.1,0.2,2,5,6,0.5"),
        ("nose_u,nose_v,nose_score", "5,6,0.5"),
    ],
)
def test_u_and_v_are_pixels(tmp_path, header, row):
    assert read_keypoints(table(tmp_path, [[header], [row]])).people[0, 0].tolist() == [5, 6, 0.5]


@pytest.mark.parametrize("nobody", ["1", "1,"])
@pytest.mark.parametrize(("header", "row"), [("joint,u,v", "nose,5,6"), ("nose_x,nose_y", "5,6")])
def test_a_frame_number_alone_is_a_frame_with_nobody(tmp_path, header, row, nobody):
    found = read_keypoints(table(tmp_path, [["frame", header], [0, row], [nobody], [2, row]]))
    assert (found.listed, found.frames.tolist()) == ([0, 1, 2], [0, 2])
    assert found.people[:, 0].tolist() == [[5, 6, 1]] * 2
