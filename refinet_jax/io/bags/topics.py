"""Chooses a bag's depth and colour topics, by their encodings and the names that camera drivers give them."""

import re

from refinet_jax.errors import InputError
from refinet_jax.io.bags import pictures
from refinet_jax.io.bags.storage import CAMERA_INFO, COMPRESSED, IMAGE, Bag

_NOT_DEPTH = r"(?<![a-z])(ir|infra|infrared|confidence|disparity|amplitude|intensity|thermal)(?![a-z])"
_ALIGNED = r"aligned|registered|depth_to_(rgb|color)"
_COLOR = r"(?<![a-z])(colou?r|rgb)(?![a-z])"


def _images(bag: Bag) -> list[str]:
    return sorted(topic for topic, kind in bag.topics.items() if kind in (IMAGE, COMPRESSED))


def _prefer(topics: list[str], pattern: str) -> list[str]:
    return [topic for topic in topics if re.search(pattern, topic.lower())] or topics


def _uncompressed(topic: str) -> str:
    return re.sub(r"/compressed(Depth)?$", "", topic)


def _without_copies(topics: list[str]) -> list[str]:
    return [topic for topic in topics if topic == _uncompressed(topic) or _uncompressed(topic) not in topics]


def _nearest(topics: list[str], to: str) -> list[str]:
    """Those that share the most leading parts with a topic."""
    folders = [to[: slash.end()] for slash in re.finditer("/", to)]
    shared = {topic: sum(map(topic.startswith, folders)) for topic in topics}
    return [topic for topic in topics if shared[topic] == max(shared.values())]


def _listed(bag: Bag) -> str:
    return ", ".join(f"{topic} ({pictures.encoding(bag.first(topic))})" for topic in _images(bag)[:12]) or "none"


def named(bag: Bag, name: str) -> str:
    """The image topic with this name, or the only one that ends in it."""
    ending = "/" + name.strip("/")
    found = [topic for topic in _images(bag) if f"/{topic}".endswith(ending)]
    found = [topic for topic in found if topic.strip("/") == name.strip("/")] or found
    if len(found) != 1:
        raise InputError(f"{name} is not one of its image topics, which are {_listed(bag)}")
    return found[0]


def depth_topic(bag: Bag) -> str:
    """The only depth topic, or of one camera's several, the one that is aligned to colour."""
    found = [topic for topic in _images(bag) if not re.search(_NOT_DEPTH, topic.lower())]
    found = _without_copies(_prefer([topic for topic in found if pictures.is_depth(bag.first(topic))], "depth"))
    if not found:
        raise InputError(f"it has no raw depth topic (16UC1, mono16 or 32FC1); its image topics are {_listed(bag)}")
    cameras = {re.sub(r"[^/]*depth[^/]*(/image[^/]*)?$", "", _uncompressed(topic)) for topic in found}
    chosen = _prefer(found, _ALIGNED) if len(cameras) == 1 else found
    if len(chosen) > 1:
        raise InputError(f"it has {len(found)} depth topics; choose one with --topic: {', '.join(found)}")
    return chosen[0]


def color_topics(bag: Bag, depth: str) -> list[str]:
    """The colour topics that go best with a depth topic: one, unless there is none or a tie."""
    # A colour image warped to the depth camera, such as rgb_to_depth, is full of holes.
    found = [topic for topic in _images(bag) if not re.search(f"{_NOT_DEPTH}|to_depth", topic.lower())]
    found = [topic for topic in found if not pictures.is_depth(bag.first(topic))]
    found = _without_copies(_prefer([topic for topic in found if "depth" not in topic.lower()] or found, _COLOR))
    return _nearest(found, depth)


def color_topic(bag: Bag, depth: str) -> str:
    found = color_topics(bag, depth)
    if len(found) != 1:
        problem = "several colour topics; give one as --color" if found else "no colour topic"
        raise InputError(f"it has {problem}; its image topics are {_listed(bag)}")
    return found[0]


def info_topic(bag: Bag, image: str) -> str | None:
    """The CameraInfo beside an image topic. Any other may be another lens's."""
    stream = re.sub(r"/image/data$|/?[^/]*$", "", _uncompressed(image), count=1)
    names = (f"{stream}/camera_info", f"{stream}/info/camera_info", f"{_uncompressed(image)}/camera_info")
    return next((name for name in names if bag.topics.get(name) == CAMERA_INFO), None)


def color_info_topic(bag: Bag, depth: str, color: str | None) -> str | None:
    """The colour camera's CameraInfo, which a bag may hold without its images."""
    found = [color] if color else color_topics(bag, depth)
    infos = {info_topic(bag, topic) for topic in found}
    if not found:
        others = [topic for topic, kind in bag.topics.items() if kind == CAMERA_INFO and "depth" not in topic.lower()]
        infos = set(_nearest([topic for topic in others if re.search(_COLOR, topic.lower())], depth))
    return infos.pop() if len(infos) == 1 else None


def is_aligned(depth: str) -> bool:
    return bool(re.search(_ALIGNED, depth.lower()))
