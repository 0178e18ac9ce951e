"""Exports the tests' PyTorch models into a folder. Run by the interpreter that has torch."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from torch import Tensor, nn
from torch.utils import bundled_inputs

SHAPE = (1, 3, 16, 24)


class UNet(nn.Module):
    """Two levels, with a mask from each and their fusion, as salient-object networks return."""

    def __init__(self):
        super().__init__()
        self.down = nn.Conv2d(3, 4, 3, padding=1)
        self.bottom = nn.Conv2d(4, 8, 3, padding=1)
        self.up = nn.Conv2d(12, 4, 3, padding=1)
        self.fine = nn.Conv2d(4, 1, 1)
        self.coarse = nn.Conv2d(8, 2, 1)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        skip = self.down(image).relu()
        deep = self.bottom(nn.functional.max_pool2d(skip, 2, 2)).relu()
        wide = nn.functional.interpolate(deep, scale_factor=2.0)
        fine = self.fine(self.up(torch.cat([skip, wide], 1)).relu()) * 20
        return fine.sigmoid(), fine, self.coarse(deep)


class Nested(nn.Module):
    def forward(self, x: Tensor, y: Tensor, factor: int) -> tuple[dict[str, Tensor], list[Tensor]]:
        return {"sum": x + y * factor, "best": x.argmax(1)}, [x * 1e-6, (x * y).sum()]


def save_pte(path, module, example, partitioners=()):
    exported = torch.export.export(module, example)
    lowered = to_edge_transform_and_lower(exported, partitioner=list(partitioners))
    path.write_bytes(lowered.to_executorch().buffer)


@torch.jit.script
def as_libtorch_prints(value: Any) -> str:
    return str(value)


def save_awkward_tensors(folder):
    """One for each way that libtorch lays values out, as text and as arrays."""
    shapes = [(), (7,), (3, 5), (2, 31), (2, 3, 2, 23), (0, 4)]
    tensors = [torch.randn(shape) * scale for shape in shapes for scale in (1, 1e-3, 1e-7, 3e6)]
    tensors += [torch.rand(2, 40) / 200 + 1e-3, torch.randn(2, 9).mul(9).exp()]
    tensors += [torch.tensor([[-1.5, float("nan"), float("inf")] * 9]), torch.zeros(2, 50)]
    tensors += [torch.randint(-99, 999, (2, 2, 30)), torch.rand(3, 50) > 0.5]
    (folder / "awkward.txt").write_text(
        as_libtorch_prints((3, {"key 12": tensors[0]}, tensors[1:]))
    )
    np.savez(folder / "awkward.npz", *(tensor.numpy() for tensor in tensors))


def main(folder):
    torch.manual_seed(0)
    unet, image = UNet().eval().requires_grad_(False), torch.rand(SHAPE)
    np.save(folder / "image.npy", image.numpy())
    image.numpy().tofile(folder / "image.bin")
    masks = [mask.numpy() for mask in unet(image)]
    np.savez(folder / "eager.npz", *masks)
    for index, mask in enumerate(masks):
        mask.tofile(folder / f"eager-{index}.bin")
    save_pte(folder / "unet.pte", unet, (image,), [XnnpackPartitioner()])
    torch.jit.script(unet)._save_for_lite_interpreter(str(folder / "unet.ptl"))

    pair = (torch.rand(2, 30), torch.rand(2, 30))
    save_pte(folder / "nested.pte", Nested(), (*pair, 3))
    bundle = (*map(bundled_inputs.bundle_large_tensor, pair), 3)
    nested = bundled_inputs.bundle_inputs(torch.jit.script(Nested()), [bundle])
    nested._save_for_lite_interpreter(str(folder / "nested.ptl"))
    save_awkward_tensors(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
