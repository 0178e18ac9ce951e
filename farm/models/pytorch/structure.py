"""How a model nests its outputs, and the name of each leaf."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from farm.records.tensors import TensorSpec

Key = int | str
Keys = tuple[Key, ...]  # the way from the root to a node


@dataclass(frozen=True)
class OutputTree:
    kind: Literal["tensor", "tuple", "list", "dict", "other"]
    children: tuple[tuple[Key, "OutputTree"], ...] = ()

    @property
    def accessor(self) -> str:
        """The method of PyTorch Mobile's IValue that opens it."""
        match self.kind:
            case "list" if all(child.kind == "tensor" for _, child in self.children):
                return "toTensorList"
            case "dict":
                numbered = any(isinstance(key, int) for key, _ in self.children)
                return "toDictLongKey" if numbered else "toDictStringKey"
        return f"to{self.kind.capitalize()}"


def walk(node: OutputTree, path: Keys = ()) -> Iterator[tuple[Keys, OutputTree]]:
    """Every node with the keys that lead to it, in the order that PyTorch flattens and prints."""
    yield path, node
    for key, child in node.children:
        yield from walk(child, (*path, key))


def leaves(root: OutputTree) -> list[tuple[Keys, OutputTree]]:
    return [(path, node) for path, node in walk(root) if node.kind in ("tensor", "other")]


def name(path: Keys) -> str:
    """A leaf's name, such as `output_1` or `output_0.masks`, which can be a key of an .npz."""
    if not path:
        return "output"
    first = path[0] if isinstance(path[0], str) else f"output_{path[0]}"
    return ".".join(map(str, (first, *path[1:])))


def text(root: OutputTree, specs: Mapping[str, TensorSpec], accessors: Mapping[Keys, str]) -> str:
    """A tree with each leaf's type and shape."""
    lines = []
    for path, node in walk(root):
        what = f"{node.kind} of {len(node.children)}" if node.children else node.kind
        if node.kind == "other":
            what = "not a tensor, so not compared"
        elif node.kind == "tensor" and (spec := specs.get(name(path))):
            what = f"{spec.name} {spec.dtype} [{','.join(map(str, spec.shape))}]"
        place = f"{'  ' * len(path)}[{path[-1]!r}] " if path else ""
        accessor = accessors.get(path)
        lines.append(f"{place}{what}  (Java: {accessor})" if accessor else f"{place}{what}")
    return "\n".join(lines)
