"""The files that the guides' commands name. Each guide runs in its own copy of them."""

import json

import numpy as np
from PIL import Image

from farm.models.inputs import scenes
from tests import builders
from tests.datasets import made

SERIAL = "R5CT10"

# Shell commands that a guide takes for granted.
BEFORE = {
    "run-a-lab": f"""
        (exec farm worker --device {SERIAL} > worker.log 2>&1) &
        trap "kill $!; wait" EXIT
        until farm queue 2> /dev/null | grep -q 127.0.0.1; do kill -0 $! || exit; sleep 1; done
    """,
    "find-the-first-bad-build": """
        git init -q && git config user.name Test && git config user.email test@example.com
        for version in v1 v2 v3; do
          cp $version.tflite models/net.tflite && git add models && git commit -qm $version
        done
        git tag v1.4 HEAD~2
    """,
}
PROGRAMS = {"find-the-first-bad-build": "git"}


def furnish(folder, runtime):
    net, retrained = builders.conv_net(), builders.conv_net(seed=1)
    models = {
        "model": net,
        "overflow": builders.fp16_overflow(),
        "models/net": net,
        "main/models/net": net,
        "pr/models/net": retrained,
        "v1": net,
        "v2": retrained,
        "v3": builders.conv_net(width=32, depth=6),
    }
    for name, content in models.items():
        builders.save(folder / f"{name}.tflite", content)
    # These stand in for three quantisations. The last one confuses two of its classes.
    for name, order in {
        "float": (0, 1, 2),
        "int8": (0, 1, 2),
        "int8_few_samples": (1, 0, 2),
    }.items():
        made.colour_net(folder / f"{name}.tflite", order, names=made.COLOURS, size=8 + len(name))
    made.class_folders(folder / "val", 60)
    suite = f'models = ["models"]\ndelegates = ["xnnpack"]\nruntime = {json.dumps(str(runtime))}\n'
    (folder / "farm.toml").write_text(suite)
    (folder / "history.csv").write_text(
        f"date,model,device,delegate,latency_ms\n2026-01-13,net,{SERIAL},gpu,12.5\n"
    )
    random = np.random.RandomState(0)
    (folder / "photos").mkdir()
    for number in range(3):
        pixels = (255 * scenes.picture(random, 48, 48)).astype(np.uint8)
        Image.fromarray(pixels).save(folder / "photos" / f"{number}.png")
    _dump_as_an_app(folder, scenes.picture(random, 32, 32)[None].astype(np.float32) * 2 - 1)


def _dump_as_an_app(folder, image):
    from ai_edge_litert.interpreter import Interpreter

    run = Interpreter(str(folder / "model.tflite")).get_signature_runner()
    np.savez(folder / "in.npz", image=image)
    np.savez(folder / "out.npz", **run(image=image))
