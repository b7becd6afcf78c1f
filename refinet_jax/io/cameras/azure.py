"""The calibration.json of an Azure Kinect or an Orbbec Femto, which holds for all of the device's modes."""

from refinet_jax.errors import InputError
from refinet_jax.geometry.camera import Camera
from refinet_jax.io.cameras.fields import Fields, plain
from refinet_jax.io.cameras.streams import Streams, rigid

# A mode's width and height, those of the whole sensor at its scale, and the corner at which it is cut out.
_DEPTH_MODES = (
    (640, 576, 1024, 1024, 192, 180),
    (320, 288, 512, 512, 96, 90),
    (1024, 1024, 1024, 1024, 0, 0),
    (512, 512, 512, 512, 0, 0),
)
_COLOR_MODES = (
    *((16 * n, 9 * n, 16 * n, 12 * n, 0, 3 * n // 2) for n in (80, 120, 160, 240)),
    *((4 * n, 3 * n, 4 * n, 3 * n, 0, 0) for n in (512, 1024)),
)


def _cameras(entry: Fields, modes: tuple[tuple[int, ...], ...]) -> list[Camera]:
    intrinsics = Fields(entry.get("Intrinsics"))
    numbers = intrinsics.numbers("ModelParameters").tolist()
    if len(numbers) not in (14, 15):
        raise InputError(f"its ModelParameters has {len(numbers)} numbers, not 14")
    cx, cy, fx, fy, k1, k2, k3, k4, k5, k6, codx, cody, p2, p1 = numbers[:14]
    lens = plain(intrinsics.text("ModelType", default="BrownConrady")).removeprefix("calibrationlensdistortionmodel")
    distortion = (k1, k2, p1, p2, k3, k4, k5, k6, codx, cody)
    return [
        Camera(fx * w, fy * h, cx * w - left - 0.5, cy * h - top - 0.5, width, height, distortion, lens)
        for width, height, w, h, left, top in modes
    ]


def read(fields: Fields) -> Streams:
    listed = Fields(fields.get("CalibrationInformation")).get("Cameras")
    entries = [Fields(entry) for entry in listed] if isinstance(listed, list) else []
    located = {plain(entry.get("Location")).removeprefix("calibrationcameralocation"): entry for entry in entries}
    if "d0" not in located:
        raise InputError("none of its Cameras is at CALIBRATION_CameraLocationD0, the depth camera's place")
    depth, color = _cameras(located["d0"], _DEPTH_MODES), located.get("pv0")
    if color is None or color.number("SensorWidth", default=4) * 3 != color.number("SensorHeight", default=3) * 4:
        return Streams(depth)
    pose = Fields(color.get("Rt"))
    extrinsics = rigid(pose.numbers("Rotation", count=9).reshape(3, 3), pose.numbers("Translation", count=3))
    return Streams(depth, _cameras(color, _COLOR_MODES), extrinsics)
