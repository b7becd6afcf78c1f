"""The order of imports that docs/layout.md states."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = (
    "experiments",
    "data_prep",
    "refinet_jax",
    *(f"refinet_jax.{x}" for x in ("methods", "models", "geometry", "errors")),
)


def layer(module):
    return max((place for place, name in enumerate(LAYERS) if f"{module}.".startswith(f"{name}.")), default=None)


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (".".join(filter(None, (getattr(node, "module", ""), each.name))) for each in node.names)


def test_imports_point_down():
    edges = [
        (".".join(path.relative_to(ROOT).with_suffix("").parts), name)
        for top in LAYERS[:3]
        for path in (ROOT / top).rglob("*.py")
        for name in imported(path)
        if layer(name) is not None
    ]
    assert len(edges) > 300
    assert [(module, name) for module, name in edges if layer(name) < layer(module)] == []
