"""Each format as someone else's reader sees it."""

import csv
import json

import av
import bvhio
import ezc3d
import numpy as np
import pytest
from PIL import Image, ImageSequence
from trc import TRCData


def trc(path):
    """The reader's own table, and [frames, markers, 3]."""
    table = TRCData()
    table.load(path)
    assert len(table["Time"]) == table["NumFrames"]
    return table, np.array([table[marker] for marker in table["Markers"]]).swapaxes(0, 1)


def c3d(path):
    file = ezc3d.c3d(str(path))
    return file, file["data"]["points"][:3].T / 1000


def bvh(path, joints):
    """[frames, joints, 3] in metres, by the reader's forward kinematics."""
    root = bvhio.readAsHierarchy(str(path))
    nodes = {node.Name: node for node, _, _ in root.layout()}
    poses = []
    for frame in range(bvhio.readAsBvh(str(path)).FrameCount):
        root.loadPose(frame)
        poses.append([list(nodes[joint].PositionWorld) for joint in joints])
    return np.array(poses) / 100


def mp4(path):
    """Each picture, and when it is shown."""
    with av.open(path) as container:
        return [(frame.to_ndarray(format="rgb24"), frame.time) for frame in container.decode(video=0)]


def gif(path):
    shown, time = [], 0.0
    with Image.open(path) as animation:
        for frame in ImageSequence.Iterator(animation):
            shown.append((np.asarray(frame.convert("RGB")), time))
            time += frame.info["duration"] / 1000
    return shown


def rrd(path, entity, component):
    """{frame: the values logged}."""
    reader = pytest.importorskip("rerun.chunk").RrdReader(path)
    tables = (chunk.to_record_batch() for chunk in reader.stream() if chunk.entity_path == entity)
    return {row["frame"]: row[component] for table in tables for row in table.to_pylist() if component in row}


def _csv_frames(path):
    rows = list(csv.reader(path.read_text().splitlines()))[1:]
    assert len(rows) % 26 == 0 and all(len(row) == 7 and len(row[6]) == 6 for row in rows)
    return len(rows) // 26


def _npz_frames(path):
    with np.load(path, allow_pickle=False) as arrays:
        return len(arrays["xyz"])


FRAMES = {
    ".csv": _csv_frames,
    ".jsonl": lambda path: len([json.loads(line) for line in path.read_text().splitlines()]),
    ".npz": _npz_frames,
    ".trc": lambda path: len(trc(path)[1]),
    ".c3d": lambda path: len(c3d(path)[1]),
    ".bvh": lambda path: len(bvh(path, ["head"])),
    ".mp4": lambda path: len(mp4(path)),
    ".gif": lambda path: len(gif(path)),
    ".rrd": lambda path: len(rrd(path, "/people/0/joints", "Points3D:positions")),
}
"""How many frames of one whole body26 person a file holds."""
