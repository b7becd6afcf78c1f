"""Renders the clip that `refinet demo` runs on, into the package.

python -m data_prep.sample
"""

from PIL import Image

from data_prep import entry
from data_prep.synthetic import demo_clip
from refinet_jax.demo import FPS, SAMPLE
from refinet_jax.geometry.camera import Camera
from refinet_jax.io.cameras import write_camera

_SECONDS = 4


def _main() -> None:
    records = demo_clip(round(_SECONDS * FPS), FPS, color=False)
    (SAMPLE / "depth").mkdir(parents=True, exist_ok=True)
    for record in records:
        Image.fromarray(record["depth"]).save(SAMPLE / "depth" / f"{record['frame']:06d}.png", optimize=True)
    (fx, fy, cx, cy), (height, width) = records[0]["intrinsics"].tolist(), records[0]["depth"].shape
    write_camera(SAMPLE / "camera.json", Camera(fx, fy, cx, cy, width, height))
    print(f"wrote {len(records)} frames to {SAMPLE}")


if __name__ == "__main__":
    entry.start(_main)
