"""One camera, written as each maker's tools write it."""

import json

import cv2
import numpy as np
import yaml


def _struct(c):
    return {"width": c.width, "height": c.height, "fx": c.fx, "fy": c.fy, "ppx": c.cx, "ppy": c.cy, "coeffs": _lens(c)}


def _lens(c):
    return list(c.distortion[:5]) or [0.0] * 5


def _k(c):
    return [c.fx, 0.0, c.cx, 0.0, c.fy, c.cy, 0.0, 0.0, 1.0]


def open3d(c):
    matrix = [c.fx, 0, 0, 0, c.fy, 0, c.cx, c.cy, 1]
    return json.dumps({"width": c.width, "height": c.height, "intrinsic_matrix": matrix}, indent=1)


def ros(c):
    projection = [0.9 * c.fx, 0, c.cx + 1, 0, 0, 0.9 * c.fy, c.cy + 2, 0, 0, 0, 1, 0]
    fields = {
        "image_width": c.width,
        "image_height": c.height,
        "camera_name": "depth",
        "camera_matrix": {"rows": 3, "cols": 3, "data": _k(c)},
        "distortion_model": "plumb_bob",
        "distortion_coefficients": {"rows": 1, "cols": 5, "data": _lens(c)},
        "projection_matrix": {"rows": 3, "cols": 4, "data": projection},
    }
    return yaml.safe_dump(fields, default_flow_style=None, sort_keys=False)


def echoed(c):
    fields = {"header": {"frame_id": "depth"}, "height": c.height, "width": c.width, "distortion_model": "plumb_bob"}
    fields |= {"d": _lens(c), "k": _k(c), "binning_x": 0, "roi": {"x_offset": 0, "width": 0, "do_rectify": False}}
    return 2 * (yaml.safe_dump(fields, sort_keys=False) + "---\n")


def opencv(c):
    storage = cv2.FileStorage(".yml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    storage.write("image_width", c.width)
    storage.write("image_height", c.height)
    storage.write("camera_matrix", np.reshape(_k(c), (3, 3)))
    storage.write("distortion_coefficients", np.reshape(_lens(c), (5, 1)))
    return storage.releaseAndGetString()


def struct(c):
    return json.dumps(_struct(c) | {"model": "distortion.brown_conrady"})


def both(depth, color, **more):
    return json.dumps({"serial": "1", "color": _struct(color), "depth": _struct(depth), **more})


def enumerated(depth, color=None, color_from_depth=None):
    lines = ["Device info: ", "    Name   : \tIntel RealSense D435I", "Intrinsic Parameters:"]
    for name, c in (("Infrared 1", color), ("Depth", depth), ("Color", color)):
        if c:
            lines += [f' Intrinsic of "{name}" / {c.width}x{c.height} / {{Z16}}']
            values = {"Width": c.width, "Height": c.height, "PPX": c.cx, "PPY": c.cy, "Fx": c.fx, "Fy": c.fy}
            values |= {"Distortion": "Brown Conrady", "Coeffs": "  \t".join(map(str, _lens(c))), "FOV (deg)": "1 x 2"}
            lines += [*(f"  {key}:  \t{value}" for key, value in values.items()), ""]
    lines += ['Motion Intrinsic of "Gyro"\t  MOTION_XYZ32F', "Bias Variances: \t0.000000  0.000000  0.000000", ""]
    if color_from_depth is not None:
        pose = np.array(color_from_depth)
        for source, target, m in (("Depth", "Color", pose), ("Color", "Depth", np.linalg.inv(pose))):
            lines += [f'Extrinsic from "{source}"\t  To \t  "{target}" :', " Rotation Matrix:"]
            lines += ["   " + "   ".join(map(str, row)) for row in m[:3, :3]]
            lines += ["", " Translation Vector: " + "  ".join(map(str, m[:3, 3])), ""]
    return "\n".join(lines)


def snapshot(c):
    rows = [
        "Frame Info: ",
        "Type,Depth",
        "Timestamp (ms),1605.25",
        f"Resolution x,{c.width}",
        f"Resolution y,{c.height}",
    ]
    rows += ["", "Intrinsic:,", f"Fx,{c.fx}", f"Fy,{c.fy}", f"PPx,{c.cx}", f"PPy,{c.cy}", "Distorsion,Brown Conrady"]
    return "\n".join(rows) + "\n"


def exported(c):
    fields = {"baseline": "-50.1"}
    for i, scale in enumerate((2, 0, 1)):
        fields |= {f"rectified.{i}.{key}": str(value * scale) for key, value in _struct(c).items() if key != "coeffs"}
    return json.dumps(fields)


def printed(c):
    lens = " ".join(map(str, _lens(c)))
    return f"[ {c.width}x{c.height}  p[{c.cx} {c.cy}]  f[{c.fx} {c.fy}]  Brown Conrady [{lens}] ]\n"


def four(c):
    return f"{c.fx} {c.fy} {c.cx} {c.cy}\n"


def headed(c):
    return f"fx,fy,cx,cy\n{c.fx},{c.fy},{c.cx},{c.cy}\n"


def assigned(c):
    return f"# depth camera\nfx = {c.fx}\nfy = {c.fy}\ncx = {c.cx}\ncy = {c.cy}\n"


def savetxt(c):
    return "\n".join(" ".join(f"{value:.18e}" for value in row) for row in np.reshape(_k(c), (3, 3)))


WITH_LENS = (ros, echoed, opencv, struct, enumerated, printed)
ALL = (*WITH_LENS, open3d, snapshot, exported, four, headed, assigned, savetxt)
