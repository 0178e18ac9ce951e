"""Writes the example models into examples/models/, or into the folder given."""

import sys
from pathlib import Path

from farm.models.tflite.building import build
from farm.workflows.demo.networks import Net, classifier


def multi_task(net: Net, size: int = 96, width: int = 16, depth: int = 4) -> bytes:
    """One backbone with three heads: a mask, key points and an embedding."""
    features = net.backbone(size, width, depth)
    pooled = net.pool(net.conv(features, 4 * width))
    net.output("mask", net.sigmoid(net.conv(features, 1, kernel=3, relu=False)))
    net.output("keypoints", net.reshape(net.dense(pooled, 34), 17, 2))
    net.output("embedding", net.dense(pooled, 32))
    return build(net)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    models = {
        "classifier_float": classifier(Net()),
        "classifier_int8": classifier(Net(int8=True)),
        "multi_task": multi_task(Net()),
    }
    for name, content in models.items():
        (folder / f"{name}.tflite").write_bytes(content)
        print(folder / f"{name}.tflite")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "models")
