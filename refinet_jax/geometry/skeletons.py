"""Named skeletons, and the mappings between them. Left and right are the person's own."""

import dataclasses
import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from refinet_jax.errors import InputError


def _both(*parts: str) -> tuple[str, ...]:
    return tuple(f"{side}_{part}" for part in parts for side in ("left", "right"))


def _side(side: str, *parts: str) -> tuple[str, ...]:
    return tuple(f"{side}_{part}" for part in parts)


def _mirror_name(joint: str) -> str:
    """`left_wrist` for `right_wrist`; a joint with no side is its own mirror image."""
    other = {"left": "right", "right": "left"}
    return "_".join(other.get(word, word) for word in joint.split("_"))


# Each joint's parents in order of preference: a skeleton's bone goes to the first that it has.
_LEFT_PARENTS = {
    "torso": ("pelvis",),
    "spine": ("pelvis",),
    "neck": ("torso", "spine", "pelvis"),
    "head": ("neck",),
    "nose": ("head", "neck"),
    "left_eye": ("nose",),
    "left_ear": ("left_eye",),
    "left_shoulder": ("neck", "right_shoulder"),
    "left_elbow": ("left_shoulder",),
    "left_wrist": ("left_elbow",),
    "left_hip": ("pelvis", "torso", "left_shoulder"),
    "left_knee": ("left_hip",),
    "left_ankle": ("left_knee",),
    "left_heel": ("left_ankle",),
    "left_big_toe": ("left_ankle",),
    "left_small_toe": ("left_ankle",),
}
_PARENTS = _LEFT_PARENTS | {_mirror_name(k): tuple(map(_mirror_name, v)) for k, v in _LEFT_PARENTS.items()}

# A joint that the source lacks is the mean of the first of these groups that was found whole.
_MEANS = {
    "neck": (_both("shoulder"),),
    "pelvis": (_both("hip"),),
    "torso": (_both("shoulder", "hip"),),
    "spine": (_both("shoulder", "hip"),),
    "head": (_both("ear"), _both("eye"), ("nose",), ("left_ear",), ("right_ear",)),
}
_ARM, _LEG = ("shoulder", "elbow", "wrist"), ("hip", "knee", "ankle")
FACE, FOOT = ("nose", "eye", "ear", "head"), ("heel", "toe", "foot")


@dataclasses.dataclass(frozen=True)
class Skeleton:
    """An ordered list of snake-case joint names. Two skeletons with the same list are equal."""

    name: str = dataclasses.field(compare=False)
    joints: tuple[str, ...]

    def __post_init__(self) -> None:
        if not self.joints or len(set(self.joints)) != len(self.joints):
            raise InputError(f"a skeleton needs distinct joint names, got {list(self.joints)}")

    def __len__(self) -> int:
        return len(self.joints)

    def indices(self, joints: Iterable[str]) -> Int[np.ndarray, "n"]:
        """Where those of `joints` that this skeleton has stand in it."""
        return np.array([self.joints.index(joint) for joint in joints if joint in self.joints], np.int32)

    @property
    def mirror(self) -> Int[np.ndarray, "J"] | None:
        """The order that exchanges left and right, or None where a joint lacks its twin."""
        order = self.indices(map(_mirror_name, self.joints))
        return order if len(order) == len(self) else None

    @property
    def bones(self) -> Int[np.ndarray, "bones 2"]:
        """Pairs of joints to connect, as far as the names are known."""
        parents = (self.indices(_PARENTS.get(joint, ()))[:1] for joint in self.joints)
        pairs = {(min(i, int(p)), max(i, int(p))) for i, found in enumerate(parents) for p in found}
        return np.array(sorted(pairs), np.int32).reshape(-1, 2)

    def named(self, *words: str) -> Bool[np.ndarray, "J"]:
        """Which joints have one of `words` in their name, such as `left` or `knee`."""
        return np.array([not set(words).isdisjoint(joint.split("_")) for joint in self.joints])

    @property
    def lower_body(self) -> Bool[np.ndarray, "J"]:
        """ITOP's split, in which the torso counts as lower body."""
        return self.named("torso", "spine", "pelvis", *_LEG, *FOOT)

    @property
    def limbs(self) -> Bool[np.ndarray, "J"]:
        return self.named(*_ARM, *_LEG)

    @property
    def root(self) -> Int[np.ndarray, "n"]:
        """The joints whose mean is the root: the pelvis, else the hips, else all of them."""
        choices = (self.indices(names) for names in (("pelvis",), _both("hip"), self.joints))
        return next(found for found in choices if len(found))


COCO17 = Skeleton("coco17", ("nose", *_both("eye", "ear", *_ARM, *_LEG)))
BODY26 = Skeleton("body26", (*COCO17.joints, "head", "neck", "pelvis", *_both("big_toe", "small_toe", "heel")))
ITOP15 = Skeleton(
    "itop15", ("head", "neck", *map(_mirror_name, _both(*_ARM)), "torso", *map(_mirror_name, _both(*_LEG)))
)
OPENPOSE18 = Skeleton(
    "openpose18",
    (
        "nose",
        "neck",
        *(joint for limb in (_ARM, _LEG) for side in ("right", "left") for joint in _side(side, *limb)),
        *map(_mirror_name, _both("eye", "ear")),
    ),
)
VOTING16 = Skeleton("voting16", ("head", "neck", "spine", "pelvis", *_both(*_ARM, *_LEG)))
_FEET = (*_side("left", "big_toe", "small_toe", "heel"), *_side("right", "big_toe", "small_toe", "heel"))
OPENPOSE15 = Skeleton("openpose15", ("head", *OPENPOSE18.joints[1:14], "torso"))
OPENPOSE25 = Skeleton("openpose25", (*OPENPOSE18.joints[:8], "pelvis", *OPENPOSE18.joints[8:], *_FEET))
MEDIAPIPE33 = Skeleton(
    "mediapipe33",
    (
        "nose",
        *(joint for side in ("left", "right") for joint in _side(side, "eye_inner", "eye", "eye_outer")),
        *_both("ear", "mouth", *_ARM, "pinky", "index", "thumb", *_LEG, "heel", "big_toe"),
    ),
)
WHOLEBODY133 = Skeleton(
    "wholebody133",
    (
        *COCO17.joints,
        *_FEET,
        *(f"face_{i}" for i in range(68)),
        *(f"{side}_hand_{i}" for side in ("left", "right") for i in range(21)),
    ),
)
# The skeletons that their size alone tells. Sixteen keypoints from a detector are more likely MPII's than ours.
_COMMON = (ITOP15, COCO17, OPENPOSE18, OPENPOSE25, BODY26, MEDIAPIPE33, WHOLEBODY133)
NAMED = {skeleton.name: skeleton for skeleton in (*_COMMON, VOTING16, OPENPOSE15)}

# Names without their underscores, as `LBigToe`, `big_toe_l` and `left_bigtoe` all come to `leftbigtoe`.
_STANDARD = {joint.replace("_", ""): joint for skeleton in NAMED.values() for joint in skeleton.joints}
_SYNONYMS = dict.fromkeys(("hip", "hips", "midhip", "hipcenter"), "pelvis") | {
    side + name: f"{side}_{part}"
    for side in ("left", "right")
    for name, part in (("footindex", "big_toe"), ("hand", "wrist"), ("foot", "ankle"))
}


def snake_case(name: str) -> str:
    """`left_wrist` for `Left Wrist` or `LeftWrist`, so that mirroring and keypoints find the joint."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\w)[\s-]+(?=\w)", "_", unicodedata.normalize("NFC", name)).lower()


def _standard_names(joints: Sequence[str]) -> list[str]:
    """Our names for joints such as `lwrist` or `knee_right`. A hand is the wrist only where there is no wrist."""
    names = list(joints)
    for table in (_STANDARD, _SYNONYMS):
        for i, joint in enumerate(names):
            bare = re.sub(r"[\W_]", "", joint)
            sided = re.sub(r"^(.+?)[\W_]+(l|r|left|right)$", r"\2\1", joint)
            sided = re.sub(r"^(l)(?:eft)?|^r(?:ight)?", lambda m: "left" if m[1] else "right", sided)
            standard = table.get(bare) or table.get(re.sub(r"[\W_]", "", sided))
            if standard and standard not in names:
                names[i] = standard
    return names


def containing(joints: Sequence[str]) -> tuple[Skeleton, Int[np.ndarray, "n"]]:
    """The smallest common skeleton that has all these joints, or else a custom one, and where each stands in it."""
    names = _standard_names([snake_case(joint) for joint in joints])
    custom = Skeleton("custom", tuple(names))
    skeleton = next((common for common in _COMMON if set(names) <= set(common.joints)), custom)
    return skeleton, skeleton.indices(names)


def from_joints(joints: Iterable[str]) -> Skeleton:
    """The named skeleton with these joints in this order, or else a custom one."""
    custom = Skeleton("custom", tuple(joints))
    return next((named for named in NAMED.values() if named == custom), custom)


def by_name(name: str, own: Skeleton) -> Skeleton:
    choices = NAMED | {"halpe26": BODY26, "own": own}
    if name not in choices:
        raise InputError(f"there is no skeleton {name!r}; the names are {', '.join(choices)}")
    return choices[name]


def of_keypoints(count: int, own: Skeleton, stated: Skeleton | str | None = None) -> Skeleton:
    """The skeleton of `count` keypoints: the `stated` one, or else the common or `own` one of that size."""
    if stated is not None:
        skeleton = by_name(stated, own) if isinstance(stated, str) else stated
        if len(skeleton) != count:
            raise InputError(f"got {count} keypoints a person for a skeleton of {len(skeleton)} joints")
        return skeleton
    by_size = {len(skeleton): skeleton for skeleton in (own, *_COMMON)}
    if count == len(own) and set(own.joints) != set(by_size[count].joints):
        raise InputError(
            f"{count} keypoints could be {by_size[count].name} or your own {count} joints: "
            f"say which, with --skeleton={by_size[count].name} or --skeleton=own"
        )
    if count not in by_size:
        known = ", ".join(f"{size} ({skeleton.name})" for size, skeleton in sorted(by_size.items()))
        raise InputError(f"got {count} keypoints a person, but the known skeletons have {known}")
    return by_size[count]


@functools.cache
def _recipes(source: Skeleton, target: Skeleton) -> Bool[np.ndarray, "choices T S"]:
    """For each target joint, the groups of source joints that can stand for it, best first."""
    recipes = np.zeros((1 + max(map(len, _MEANS.values())), len(target), len(source)), bool)
    columns = {name: i for names in (_standard_names(source.joints), source.joints) for i, name in enumerate(names)}
    for t, (joint, standard) in enumerate(zip(target.joints, _standard_names(target.joints), strict=True)):
        for choice, group in enumerate([(joint if joint in columns else standard,), *_MEANS.get(standard, ())]):
            if set(group) <= set(columns):
                recipes[choice, t, [columns[name] for name in group]] = True
    return recipes[recipes.any(axis=(1, 2)) | (np.arange(len(recipes)) == 0)]


@functools.cache
def reachable(source: Skeleton, target: Skeleton) -> Bool[np.ndarray, "T"]:
    """Which of the target's joints `convert` can give."""
    return _recipes(source, target).max(axis=(0, 2))


def convert(points: Float[Array, "*n S D"], source: Skeleton, target: Skeleton) -> Float[Array, "*n T D"]:
    """Maps points by joint name, deriving those of the head and trunk if need be. NaN is missing, in and out."""
    result = jnp.full((*points.shape[:-2], len(target), points.shape[-1]), jnp.nan)
    for groups in _recipes(source, target):
        sizes, members = groups.sum(axis=1, keepdims=True), np.argsort(~groups, kind="stable")
        total = sum(jnp.where(k < sizes, points[..., members[:, k], :], 0) for k in range(sizes.max()))
        mean = jnp.where(sizes > 0, total / np.maximum(sizes, 1), jnp.nan)
        result = jnp.where(jnp.isnan(result).any(axis=-1, keepdims=True), mean, result)
    return result
