"""A bag's topics and messages, through rosbags."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from refinet_jax.errors import InputError

IMAGE, COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"

# librealsense appends the depth unit to each image whose frame_id is "1", without declaring it in the bag.
_SDK_IMAGE = "realsense_msgs/msg/ImageWithUnit"
_SDK_MARK = b"\x01\x00\x00\x001"
_ROS1_TYPES = {
    _SDK_IMAGE: "sensor_msgs/Image image\nfloat32 unit",
    "tf2_msgs/msg/TFMessage": "geometry_msgs/TransformStamped[] transforms",
}


@functools.cache
def _types(ros1: bool) -> Any:
    """The standard message types. A bag's own definitions are not needed, and older ROS 2 bags have none."""
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    for name, text in _ROS1_TYPES.items() if ros1 else ():
        store.register(get_types_from_msg(text, name))
    return store


@contextlib.contextmanager
def _damage_named() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # SQLite, three decompressors and rosbags' own assertions share no narrower class
        raise InputError(f"it is damaged or not a bag ({error or type(error).__name__})") from error


class Bag:
    """An open bag. Topics with no messages are left out."""

    def __init__(self, reader: Any, ros1: bool) -> None:
        self._reader, self._ros1 = reader, ros1
        self._connections = [connection for connection in reader.connections if connection.msgcount]
        self.topics: dict[str, str] = {connection.topic: connection.msgtype for connection in self._connections}
        """Each topic's message type."""

    def count(self, topic: str) -> int:
        return sum(connection.msgcount for connection in self._connections if connection.topic == topic)

    def messages(self, topic: str) -> Iterator[tuple[float, Any]]:
        """A topic's messages, each after the time in seconds at which it was recorded."""
        with _damage_named():
            for connection, time, data in self._reader.messages([c for c in self._connections if c.topic == topic]):
                yield time / 1e9, self._message(connection, data)

    def first(self, topic: str) -> Any:
        for _, message in self.messages(topic):
            return message
        raise InputError(f"it is damaged: {topic} lacks the messages that its index lists")

    def _message(self, connection: Any, data: bytes) -> Any:
        types = _types(self._ros1)
        if not self._ros1:
            return types.deserialize_cdr(data, connection.msgtype)
        if connection.msgtype == IMAGE and connection.topic.startswith("/device_") and data[12:17] == _SDK_MARK:
            extended = types.deserialize_ros1(data, _SDK_IMAGE)
            extended.image.unit = extended.unit
            return extended.image
        return types.deserialize_ros1(data, connection.msgtype)


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Bag]:
    """A ROS 1 file, a ROS 2 folder or a bare ROS 2 file. An `InputError` raised while it is open gains its name."""
    from rosbags import rosbag1, rosbag2

    kind = "dir" if path.is_dir() else path.suffix.lower()
    try:
        with _damage_named():
            reader: Any = rosbag1.Reader(path) if kind == ".bag" else rosbag2.Reader.STORAGE_PLUGINS[kind](path)
            reader.open()
        with contextlib.closing(reader):
            yield Bag(reader, kind == ".bag")
    except InputError as error:
        raise InputError(f"bag {path}: {error}") from error
