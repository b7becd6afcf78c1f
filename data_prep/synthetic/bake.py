"""Bakes anny's bodies and MakeHuman's clothes into `bodies.npz`, so that rendering needs neither them nor torch.

    pip install anny==0.6.2 fast-simplification scipy jaxtyping
    python -P data_prep/synthetic/bake.py MAKEHUMAN_ASSETS data_prep/synthetic/bodies.npz

It runs as a script, in an environment of its own. Everything is written in metres, y up, facing +z, left at +x.
"""

import dataclasses
import sys
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial import cKDTree

FORMAT_VERSION = 1
BODIES, CHILD_EVERY, COMPONENTS, INFLUENCES = 640, 5, 32, 4
_FACE_BUDGET = {"outfit": 1500, "shoes": 160, "hat": 140, "skirt": 300}
_Y_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]], float)

# The bones of `rig.BONES`, in order, each as the bones of anny's rig that it takes over. The first gives its joint.
_LIMBS = (("Shoulder",), ("Arm",), ("ForeArm",), ("Hand", "Thumb", "FingerBase"), ("HandFinger1",))
_LIMBS += (("UpLeg",), ("Leg",), ("Foot", "ToeBase"))  # type: ignore[assignment]
_BONES = [("Hips", "LHipJoint", "RHipJoint"), ("LowerBack",), ("Spine",), ("Spine1",), ("Neck", "Neck1"), ("Head",)]
_BONES += [
    tuple((side[0] if name == "Thumb" else side) + name for name in names)
    for side in ("Left", "Right")
    for names in _LIMBS
]
_POINTS = ["nose", *(f"{s}_{p}" for p in ("eye", "ear", "big_toe", "small_toe", "heel") for s in ("left", "right"))]
_FAT = ("stomach-pregnant", "-fat-", "waist-circ", "hips-circ", "buttocks-volume", "torso-scale-depth", "thigh-circ")
_PROPORTIONS = ("arm-length", "leg-height", "shoulder-dist", "neck-height", "napetowaist", "torso-scale-horiz")

Faces = Int[np.ndarray, "F 3"]


@dataclasses.dataclass
class _Part:
    name: str
    vertices: Float[np.ndarray, "bodies V 3"]
    faces: Faces
    weights: Float[np.ndarray, "V bones"]
    covers: Bool[np.ndarray, "full"]
    """The vertices of the full body that lie under this part."""


def _read_obj(path: Path, group: str | None = None) -> tuple[Float[np.ndarray, "V 3"], Faces]:
    vertices, faces, current = [], [], None
    for kind, *words in filter(None, map(str.split, path.read_text().splitlines())):
        if kind == "v":
            vertices.append([float(word) for word in words[:3]])
        elif kind == "g":
            current = words[0]
        elif kind == "f" and group in (None, current):
            ring = [int(word.split("/")[0]) - 1 for word in words]
            faces += [(ring[0], ring[i], ring[i + 1]) for i in range(1, len(ring) - 1)]
    return np.array(vertices), np.array(faces)


def _merge(faces: Faces, target: Int[np.ndarray, "V"]) -> tuple[Int[np.ndarray, "kept"], Faces]:
    """The vertices and faces that are left when each vertex is moved onto its `target`."""
    faces = target[faces]
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    faces = faces[np.sort(np.unique(np.sort(faces, axis=1), axis=0, return_index=True)[1])]
    kept, faces = np.unique(faces, return_inverse=True)
    return kept, faces.reshape(-1, 3)


def _reduce(kind: str, points: Float[np.ndarray, "V 3"], faces: Faces) -> tuple[Int[np.ndarray, "kept"], Faces]:
    """A coarser mesh on some of the same vertices."""
    import fast_simplification

    if kind == "hair":  # Loose cards have no surface to simplify: keep the outermost vertex of each grid cell.
        cell = np.unique(np.floor(points / 0.032), axis=0, return_inverse=True)[1].ravel()
        outermost = np.zeros(cell.max() + 1, int)
        order = np.argsort(np.linalg.norm(points - points.mean(axis=0), axis=1))
        outermost[cell[order]] = order
        return _merge(faces, outermost[cell])
    used, faces = _merge(faces, np.arange(len(points)))
    coarse, faces = fast_simplification.simplify(points[used], faces, target_count=min(_FACE_BUDGET[kind], len(faces)))
    return _merge(faces, used[cKDTree(points[used]).query(coarse)[1]])


def _garment(path: Path, kind: str, full: Float[np.ndarray, "bodies full 3"], weights: np.ndarray) -> _Part:
    """Fits a `.mhclo` file to every body."""
    rows, scales, deleting = [], {}, False
    covers = np.zeros(full.shape[1], bool)
    for words in filter(None, map(str.split, path.read_text().splitlines())):
        if words[0] == "obj_file":
            faces = _read_obj(path.with_name(words[1]))[1]
        elif words[0].endswith("_scale"):
            scales["xyz".index(words[0][0])] = int(words[1]), int(words[2]), float(words[3])
        elif words[0] == "delete_verts":
            deleting = True
        elif words[0].isdigit() and deleting:
            for span in " ".join(words).replace(" - ", "-").split():
                ends = [int(end) for end in span.split("-")]
                covers[ends[0] : ends[-1] + 1] = True
        elif words[0].isdigit():
            rows.append([float(word) for word in words] if len(words) == 9 else [int(words[0])] * 3 + [1] + [0] * 5)
    table = np.array(rows)
    scale = np.stack([abs(full[:, a, i] - full[:, b, i]) / size for i, (a, b, size) in sorted(scales.items())], -1)

    def fit(bodies: slice, rows: np.ndarray) -> Float[np.ndarray, "bodies V 3"]:
        anchors = np.einsum("bvkd,vk->bvd", full[bodies][:, rows[:, :3].astype(int)], rows[:, 3:6])
        return anchors + rows[:, 6:] * scale[bodies, None]

    kept, faces = _reduce(kind, fit(slice(1), table)[0], faces)
    table = table[kept]
    skin = np.einsum("vkb,vk->vb", weights[table[:, :3].astype(int)], table[:, 3:6].clip(0))
    return _Part(f"{kind}/{path.stem}", fit(slice(None), table), faces, skin, covers)


def _skirts(faces: Faces, full: np.ndarray, weights: np.ndarray, joints: np.ndarray) -> list[_Part]:
    """Skirts and coat tails in three lengths, cut from MakeHuman's helper skirt and flared."""
    parts = []
    hip, ankle = joints[0, 11, 1], joints[0, 13, 1]
    for name, length in (("thigh", 0.35), ("knee", 0.6), ("ankle", 1.0)):
        above_hem = full[0, faces, 1].min(axis=1) > hip + length * (ankle - hip)
        kept, coarse = _reduce("skirt", full[0], faces[above_hem])
        vertices = full[:, kept]
        drop = np.clip((hip - vertices[0, :, 1]) / (hip - ankle), 0, 1)[:, None]
        vertices = vertices + (vertices - joints[:, :1]) * drop * [0.15, 0, 0.5]
        parts.append(_Part(f"skirt/{name}", vertices, coarse, weights[kept], np.zeros(full.shape[1], bool)))
    return parts


def _draw_bodies(model: Any) -> tuple[Float[np.ndarray, "bodies full 3"], Float[np.ndarray, "bodies rig 3"]]:
    """Rest vertices and joints of random people, a fifth of them children. The first is the average adult."""
    rng = np.random.default_rng(0)
    vertices, joints = [], []
    for i in range(BODIES):
        child = i % CHILD_EVERY == CHILD_EVERY - 1
        traits = {label: rng.uniform(0.1, 0.9) for label in model.phenotype_labels}
        traits["gender"] = rng.beta(0.25, 0.3)
        traits["age"] = rng.uniform(0.15, 0.5) if child else rng.uniform(0.6, 1.0)
        traits["height"] = rng.uniform(0.25, 0.6)
        traits["weight"] = rng.beta(1.3, 1.3)
        obesity = rng.uniform(0.3, 1.3) if rng.random() < (0.08 if child else 0.17) else 0.0
        traits["weight"] = max(traits["weight"], min(1.0, 0.6 + obesity) * (obesity > 0))
        changes: dict[str, float] = {}
        for label in model.local_change_labels:
            twin = "l-" + label[2:]
            if label.startswith("r-") and twin in changes:
                changes[label] = changes[twin]
            elif any(word in label for word in _FAT):
                changes[label] = obesity * rng.uniform(0.3, 1.0) + rng.normal(0, 0.1)
            elif any(word in label for word in _PROPORTIONS):
                changes[label] = rng.normal(0, 0.12 if child else 0.25)
        changes |= {"r-" + label[2:]: value for label, value in changes.items() if label.startswith("l-")}
        out = (
            model(phenotype_kwargs=traits, local_changes_kwargs=changes) if i else model(phenotype_kwargs={"age": 0.7})
        )
        points, heads = (out[key][0].numpy() @ _Y_UP.T for key in ("rest_vertices", "rest_bone_heads"))
        height = np.ptp(points[: model.faces.max() + 1, 1])
        wanted = height if child or not i else np.clip(rng.normal(1.79 - 0.14 * traits["gender"], 0.085), 1.45, 2.05)
        hips = heads[[model.bone_labels.index(f"{side}UpLeg") for side in ("Left", "Right")]].mean(axis=0)
        heads[0] = hips
        vertices.append(((points - hips) * wanted / height).astype(np.float32))
        joints.append((heads - hips) * wanted / height)
    return np.stack(vertices), np.stack(joints)


def _normals(part: _Part) -> Float[np.ndarray, "V 3"]:
    points = part.vertices[0]
    if part.name.startswith("hair"):
        normals = points - points.mean(axis=0)
    else:
        a, b, c = points[part.faces].transpose(1, 0, 2)
        normals = np.zeros_like(points)
        np.add.at(normals, part.faces, np.cross(b - a, c - a)[:, None])
    return normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)


def bake(assets: Path, output: Path) -> None:
    """`assets` holds MakeHuman's `clothes` and `hair` folders."""
    import anny

    settings = {"rig": "cmu_mb", "phenotypes": "all", "phenotype_blendshapes": "original", "skinning_method": "lbs"}
    model = anny.Anny(topology="anny-full", local_changes="default", **settings)
    full, joints = _draw_bodies(model)
    joints = joints[:, [model.bone_labels.index(names[0]) for names in _BONES]]
    ours = np.array([next(i for i, names in enumerate(_BONES) if label in names) for label in model.bone_labels])
    weights = np.zeros((full.shape[1], len(_BONES)))
    rows = np.arange(len(weights))[:, None]
    np.add.at(weights, (rows, ours[model.vertex_bone_indices.numpy()]), model.vertex_bone_weights.numpy())
    points = anny.KeypointsRegressor.coco(model, _POINTS).regression_weights.numpy().astype(np.float32) @ full

    small = anny.Anny(topology="notoes_collapse10pc", **settings)
    skin = np.unique(model.faces.numpy())
    nearest = skin[cKDTree(model.template_vertices.numpy()[skin]).query(small.template_vertices.numpy())[1]]
    body, faces = _merge(small.faces.numpy(), nearest)
    parts = [_Part("body/skin", full[:, body], faces, weights[body], np.zeros(len(weights), bool))]
    for path in sorted(assets.rglob("*.mhclo")):
        kinds = {"hair": path.parent.parent.name == "hair", "shoes": "shoes" in path.name, "hat": "fedora" in path.name}
        parts.append(_garment(path, next((kind for kind in kinds if kinds[kind]), "outfit"), full, weights))
    helper = _read_obj(Path(anny.__file__).parent / "data/mpfb2/3dobjs/base.obj", "helper-skirt")[1]
    parts += _skirts(helper, full, weights, joints)

    shapes = np.concatenate([part.vertices for part in parts] + [joints, points], axis=1, dtype=np.float32)
    mean = shapes.mean(axis=0)
    centred = (shapes - mean).reshape(BODIES, -1)
    codes = np.linalg.eigh((centred @ centred.T).astype(float))[1][:, ::-1][:, :COMPONENTS] * BODIES**0.5
    basis = centred.T @ codes / BODIES
    print(f"shape error {1000 * np.std(centred - codes @ basis.T):.2f} mm")
    weights = np.concatenate([part.weights for part in parts])
    bones = np.argsort(-weights, axis=1)[:, :INFLUENCES]
    weights = np.take_along_axis(weights, bones, axis=1)
    np.savez_compressed(
        output,
        version=FORMAT_VERSION,
        names=np.array([part.name for part in parts]),
        vertex_counts=np.array([part.vertices.shape[1] for part in parts]),
        face_counts=np.array([len(part.faces) for part in parts]),
        faces=np.concatenate([part.faces for part in parts]).astype(np.int16),
        covers=np.stack([part.covers[body][faces].all(axis=1) for part in parts]),
        mean=mean,
        basis=np.round(basis.T * 20000).astype(np.int16).reshape(COMPONENTS, -1, 3),
        basis_unit=1 / 20000,
        codes=codes.astype(np.float32),
        normals=np.concatenate([_normals(part) for part in parts]).astype(np.float16),
        bones=bones.astype(np.uint8),
        weights=(weights / weights.sum(axis=1, keepdims=True)).astype(np.float16),
    )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    bake(Path(sys.argv[1]), Path(sys.argv[2]))
