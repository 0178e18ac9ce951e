"""The commands by job, each with its summary and examples.

They stand here so that `farm --help` imports none of the commands' modules.
"""

from typing import NamedTuple


class CommandHelp(NamedTuple):
    summary: str
    examples: tuple[str, ...]


def _help(summary: str, *examples: str) -> CommandHelp:
    return CommandHelp(summary, examples)


JOBS = {
    "Get started": {
        "demo": _help("See a regression caught and a wrong output explained.", "farm demo"),
        "init": _help(
            "Write a farm.toml for the models in a folder.", "farm init models --ci github"
        ),
        "doctor": _help(
            "Find what is wrong with the set-up, and how to mend it.",
            "farm doctor --device R5CT10 --delegate gpu",
        ),
        "completion": _help(
            "Print the script that lets a shell complete farm's commands.",
            "farm completion bash >> ~/.bashrc",
        ),
        "schema": _help(
            "Print the suite file's JSON Schema, for editors.", "farm schema > farm.schema.json"
        ),
    },
    "Measure": {
        "run": _help(
            "Measure models, check their outputs, store and report.",
            "farm run model.tflite --delegate xnnpack --delegate gpu",
            "farm run farm.toml --deadline 06:30",
        ),
        "check": _help(
            "Gate a change: compare HEAD with BASE on the same devices.",
            "farm check main/models pr/models --markdown comment.md",
            "farm check farm.toml --base-runtime litert:1.3.0 --head-runtime litert:1.4.1",
        ),
        "compare": _help(
            "Find which model to ship: quality against speed, memory and size.",
            "farm compare float.tflite int8.tflite --dataset val",
            "farm compare model.tflite model.onnx --max-latency-ms 30",
        ),
    },
    "Find a cause": {
        "inspect": _help(
            "Show what an app must know to call a model.", "farm inspect model.tflite --code"
        ),
        "diff": _help(
            "Judge the outputs that an app produced.",
            "farm diff model.tflite --inputs in.npz --outputs out.npz",
        ),
        "explain": _help(
            "Find the operator at which a delegate goes wrong.",
            "farm explain model.tflite --delegate gpu-fp16",
        ),
        "bisect": _help(
            "Find the first bad build.",
            "farm bisect v1.tflite v2.tflite v3.tflite v4.tflite",
            "farm bisect litert:1.2.0 litert:1.3.0 litert:1.4.1 --model net.tflite",
            "farm bisect --git v1.4..HEAD --build 'python export.py' out/net.tflite",
        ),
    },
    "Follow history": {
        "changes": _help(
            "List the steps in the nightly history.", "farm changes --model 'detect*'"
        ),
        "accept": _help(
            "Make an incident's new level the baseline.", "farm accept 1 --note 'Wider on purpose'"
        ),
        "report": _help(
            "Rebuild a report, compare two runs, or write a site.", "farm report previous latest"
        ),
    },
    "Keep data": {
        "import": _help(
            "Read earlier history from CSV files or benchmark logs.",
            "farm import history.csv",
            "farm import benchmarkData.json --suite farm.toml",
            "farm import pixel8-gpu.log --device R5CT10 --date 2026-03-02",
        ),
        "export": _help(
            "Write results as CSV or JSON.", "farm export --since 2026-01-01 --out results.csv"
        ),
        "prune": _help("Drop old tensors and files.", "farm prune --keep-days 30 --dry-run"),
        "upgrade": _help(
            "Migrate the database to this release.", "farm upgrade --db postgresql://farm@db/farm"
        ),
    },
    "Run a lab": {
        "devices": _help(
            "List the attached phones; take one out of service or put it back.",
            "farm devices out R5CT10 --reason 'swollen battery'",
            "farm devices in R5CT10",
            "farm devices tag R5CT10 nightly pr",
            "farm devices untag R5CT10 pr",
        ),
        "submit": _help(
            "Queue a nightly run or a check for the workers.",
            "farm submit pr/farm.toml --base main/farm.toml --pr 42 --wait",
        ),
        "worker": _help(
            "Serve this host's phones from the queue.", "farm worker --db postgresql://farm@db/farm"
        ),
        "queue": _help("Show the queue and the workers.", "farm queue --json"),
        "cancel": _help("Cancel a queued run.", "farm cancel 12"),
    },
}

COMMANDS = {name: entry for commands in JOBS.values() for name, entry in commands.items()}
