import functools
import io
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from refinet_jax.errors import InputError
from refinet_jax.io.sources import open_depth

MM = np.arange(1000, 1048, dtype=np.uint16).reshape(6, 8)
RGB = np.arange(6 * 8 * 3, dtype=np.uint8).reshape(6, 8, 3)
DEPTH, INFO = "/camera/depth/image_raw", "/camera/depth/camera_info"
SDK_DEPTH, SDK_COLOR = "/device_0/sensor_1/Depth_0", "/device_0/sensor_2/Color_0"
START = 1_700_000_000


@functools.cache
def store(ros1):
    types = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    if ros1:
        types.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"))
    return types


class Recorder:
    """Collects messages, and saves them as a bag of one kind."""

    def __init__(self, folder, kind):
        self.kind, self.ros1, self.messages = kind, kind == "ros1", []
        self.path, self.types = folder / ("take.bag" if self.ros1 else "take"), store(self.ros1)

    def make(self, name, *fields):
        return self.types.types[name.replace("/", "/msg/")](*fields)

    def header(self, time=0.0, frame=""):
        stamp = self.make("builtin_interfaces/Time", int(time), round(time % 1 * 1e9))
        return self.make("std_msgs/Header", *[0] * self.ros1, stamp, frame)

    def add(self, topic, message, extra=b""):
        data = (self.types.serialize_ros1 if self.ros1 else self.types.serialize_cdr)(message, message.__msgtype__)
        self.messages.append((topic, message.__msgtype__, bytes(data) + extra))

    def image(self, topic=DEPTH, pixels=MM, encoding="16UC1", time=0.0, padding=0, sdk_unit=None):
        rows = np.pad(pixels.reshape(len(pixels), -1).view(np.uint8), [(0, 0), (0, padding)], constant_values=255)
        header, big = self.header(time, "" if sdk_unit is None else "1"), int(pixels.dtype.byteorder == ">")
        message = self.make("sensor_msgs/Image", header, *pixels.shape[:2], encoding, big, rows.shape[1], rows.ravel())
        self.add(topic, message, b"" if sdk_unit is None else struct.pack("<f", sdk_unit))

    def compressed(self, topic, pixels, format, prefix=b""):
        Image.fromarray(pixels).save(png := io.BytesIO(), "png")
        data = np.frombuffer(prefix + png.getvalue(), np.uint8)
        self.add(topic, self.make("sensor_msgs/CompressedImage", self.header(), format, data))

    def info(self, topic=INFO, f=500.0, k1=0.0, rectified_f=0.0, frame="", model="plumb_bob", size=(8, 6)):
        k = np.array([f, 0, (size[0] - 1) / 2, 0, f, (size[1] - 1) / 2, 0, 0, 1]) * (f > 0)
        p = np.array([rectified_f, 0, 3.5, 0, 0, rectified_f, 2.5, 0, 0, 0, 1, 0]) * (rectified_f > 0)
        roi = self.make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        fields = (*size[::-1], model, np.array([k1, 0, 0, 0, 0]), k, np.zeros(9), p, 0, 0, roi)
        self.add(topic, self.make("sensor_msgs/CameraInfo", self.header(frame=frame), *fields))

    def transform(self, x=0.0, degrees_about_z=0.0):
        half = np.radians(degrees_about_z) / 2
        turn = self.make("geometry_msgs/Quaternion", 0, 0, np.sin(half), np.cos(half))
        return self.make("geometry_msgs/Transform", self.make("geometry_msgs/Vector3", x, 0, 0), turn)

    def save(self):
        if self.ros1:
            writer = rosbag1.Writer(self.path)
            writer.set_compression(writer.CompressionFormat.LZ4)
        else:
            writer = rosbag2.Writer(self.path, version=8, storage_plugin=rosbag2.StoragePlugin[self.kind.upper()])
        with writer:
            kinds = {topic: kind for topic, kind, _ in self.messages}
            links = {topic: writer.add_connection(topic, kind, typestore=self.types) for topic, kind in kinds.items()}
            for i, (topic, _, data) in enumerate(self.messages):
                writer.write(links[topic], (100 + i) * 10**9, data)
        return self.path


@pytest.fixture
def bag(tmp_path):
    return Recorder(tmp_path, "ros1")


@pytest.fixture(params=["ros1", "sqlite3", "mcap"])
def any_bag(tmp_path, request):
    return Recorder(tmp_path, request.param)


def depths(path, **options):
    return np.array([frame.depth for frame in open_depth(path, **options)])


def test_a_bag_gives_its_frames_times_and_camera(any_bag):
    any_bag.info("/camera/color/camera_info", f=900)
    any_bag.info(k1=0.1)
    for i in range(3):
        any_bag.image("/camera/ir/image_raw", MM * 0, "mono16")
        any_bag.image(pixels=MM + i, time=START + i / 30)
    source = open_depth(any_bag.save())
    frames, camera = list(source), source.read_camera()
    assert list(source.frames) == [frame.number for frame in frames] == [0, 1, 2]
    np.testing.assert_array_equal([frame.depth for frame in frames], [MM, MM + 1, MM + 2])
    np.testing.assert_allclose([frame.time - START for frame in frames], [0, 1 / 30, 2 / 30], atol=1e-6)
    assert (camera.fx, camera.cy, camera.width, camera.distortion[0], camera.color) == (500, 2.5, 8, 0.1, None)


@pytest.mark.parametrize("kind", ["sqlite3", "mcap"])
def test_a_ros2_bag_opens_by_any_of_its_files_and_without_metadata(tmp_path, kind):
    bag = Recorder(tmp_path, kind)
    bag.image()
    metadata, stored = sorted(bag.save().iterdir())
    assert open_depth(stored).paths == open_depth(metadata).paths == [metadata, stored]
    metadata.unlink()
    stored = stored.rename(stored.with_suffix(stored.suffix.upper()))
    np.testing.assert_array_equal([depths(stored), depths(bag.path)], [[MM]] * 2)


def test_byte_order_padding_floats_and_compression(bag):
    metres = (MM / 1000).astype(">f4")
    metres[0, :2] = np.nan, np.inf
    inverse = np.rint(10100 / (MM / 1000) - 1009).astype(np.uint16) * np.isfinite(metres)
    bag.image("/a", MM.astype(">u2"), "mono16", padding=3)
    bag.image("/b", metres, "32FC1", padding=4)
    bag.compressed("/c", MM, "16UC1; compressedDepth png", bytes(12))
    bag.compressed("/d", inverse, "32FC1; compressedDepth", struct.pack("<iff", 0, 10100, -1009))
    bag.save()
    a, b, c, d = (depths(bag.path, topic=topic)[0] for topic in "abcd")
    np.testing.assert_array_equal([a, c], [MM, MM])
    np.testing.assert_allclose([b, d], [np.where(np.isfinite(metres), MM / 1000, 0)] * 2, atol=1e-4)


def test_unset_stamps_give_way_to_the_time_of_recording(bag):
    bag.image(), bag.image()
    assert [frame.time for frame in open_depth(bag.save())] == [100, 101]


@pytest.mark.parametrize("in_image", [None, 0, 0.00025])
def test_realsense_unit_and_colour_camera(bag, in_image):
    if not in_image:
        bag.add("/device_0/sensor_1/option/Depth_Units/value", bag.make("std_msgs/Float32", 0.00025))
    bag.info(f"{SDK_DEPTH}/info/camera_info", model="Brown Conrady")
    bag.info(f"{SDK_COLOR}/info/camera_info", f=900, model="Inverse Brown Conrady")
    bag.add(f"{SDK_DEPTH}/tf/0", bag.transform(0.01))
    bag.add(f"{SDK_COLOR}/tf/0", bag.transform(0.03, 90))
    bag.image("/device_0/sensor_1/Infrared_1/image/data", MM, "mono16")
    bag.image(f"{SDK_DEPTH}/image/data", MM * 4, "mono16", sdk_unit=in_image)
    bag.image(f"{SDK_COLOR}/image/data", RGB, "rgb8", sdk_unit=in_image)
    np.testing.assert_allclose(depths(bag.save()), [MM / 1000], rtol=1e-6)
    np.testing.assert_array_equal(depths(bag.path, unit=0.001), [MM * 4])
    camera = open_depth(bag.path).read_camera()
    assert (camera.fx, camera.color.fx) == (500, 900)
    np.testing.assert_allclose(np.dot(camera.color_from_depth, [1.01, 0, 2, 1]), [0.03, 1, 2, 1], atol=1e-9)


def test_the_colour_camera_is_placed_by_the_static_transforms(any_bag):
    bag = any_bag
    tree = [("base", "d", 0.01, 0), ("base", "mount", 0.02, 90), ("mount", "c", 0.5, 0)]
    links = [
        bag.make("geometry_msgs/TransformStamped", bag.header(frame=parent), child, bag.transform(*pose))
        for parent, child, *pose in tree
    ]
    bag.add("/tf_static", bag.make("tf2_msgs/TFMessage", links))
    bag.info(frame="d", k1=0.1, rectified_f=450)
    bag.info("/camera/color/camera_info", f=900, frame="c")
    bag.image("/camera/depth/image_rect_raw")
    camera = open_depth(bag.save()).read_camera()
    assert (camera.fx, camera.distortion, camera.color.fx) == (450, (), 900)
    np.testing.assert_allclose(np.dot(camera.color_from_depth, [0.01, 1.5, 2, 1]), [1, 0, 2, 1], atol=1e-9)


def test_a_missing_or_uncalibrated_camera_does_not_stop_the_frames(bag):
    bag.image(), bag.image("/other/depth/image_raw"), bag.info(f=0)
    assert open_depth(bag.save(), topic="/other/depth/image_raw").read_camera() is None
    source = open_depth(bag.path, topic=DEPTH)
    assert len(list(source)) == 1
    with pytest.raises(InputError, match=r"camera_info: .*not calibrated.*--camera"):
        source.read_camera()


@pytest.mark.parametrize(
    ("others", "chosen"),
    [
        (["/camera/aligned_depth_to_color/image_raw"], "/camera/aligned_depth_to_color/image_raw"),
        (["/camera/depth_to_rgb/image_raw"], "/camera/depth_to_rgb/image_raw"),
        (["/camera/depth/confidence", "/camera/left/image_raw", f"{DEPTH}/compressedDepth"], DEPTH),
    ],
)
def test_the_depth_topic_of_one_camera_is_chosen(bag, others, chosen):
    for topic in (DEPTH, *others):
        bag.image(topic)
    assert open_depth(bag.save()).topic == chosen


def test_two_cameras_need_a_choice(bag):
    bag.image(), bag.image("/rear/aligned_depth_to_color/image_raw", MM + 5)
    with pytest.raises(InputError, match=f"2 depth topics; choose one with --topic: {DEPTH}, /rear/"):
        open_depth(bag.save())
    with pytest.raises(InputError, match=f"image_raw is not one of its image topics, which are {DEPTH}"):
        open_depth(bag.path, topic="image_raw")
    np.testing.assert_array_equal(depths(bag.path, topic="aligned_depth_to_color/image_raw"), [MM + 5])


def test_colourised_depth_is_refused(bag):
    bag.image(pixels=RGB, encoding="rgb8")
    with pytest.raises(InputError, match=r"no raw depth topic .*image_raw \(rgb8\)"):
        open_depth(bag.save())
    with pytest.raises(InputError, match="rgb8, not raw depth"):
        depths(bag.path, topic=DEPTH)


def test_colour_pairs_by_time(any_bag):
    for i, time in enumerate([0.97, 1.01, 1.04, 1.09, 3]):
        any_bag.image("/camera/color/image_raw", RGB[..., ::-1] + i, "bgr8", time)
    for time in (1, 1.1, 2):
        any_bag.image(time=time)
    first, second, third = open_depth(any_bag.save(), color=any_bag.path)
    np.testing.assert_array_equal([first.color, second.color], [RGB + 1, RGB + 3])
    assert third.color is None and next(iter(open_depth(any_bag.path))).color is None


def test_a_colour_topic_can_be_named(bag):
    bag.compressed("/left/compressed", RGB, "png")
    bag.compressed("/right/compressed", RGB + 1, "png")
    bag.image(time=100)
    with pytest.raises(InputError, match="several colour topics"):
        open_depth(bag.save(), color=bag.path)
    np.testing.assert_array_equal(next(iter(open_depth(bag.path, color=Path("/left/compressed")))).color, RGB)


def test_a_cut_off_bag_is_named(any_bag):
    any_bag.image()
    stored = open_depth(any_bag.save()).paths[-1]
    stored.write_bytes(stored.read_bytes()[: stored.stat().st_size // 2])
    with pytest.raises(InputError, match=r"bag .*take.*: it is damaged"):
        depths(any_bag.path)


def test_a_long_bag_is_streamed(any_bag):
    any_bag.image(pixels=np.ones((480, 640), np.uint16))
    any_bag.messages *= 40
    source = open_depth(any_bag.save())
    tracemalloc.start()
    count = sum(1 for _ in source)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 40 and peak < 20 * 480 * 640 * 2
