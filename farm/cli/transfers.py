"""A progress bar for each large file that is being hashed, stored or pushed."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


@contextmanager
def meter(
    title: str, size: int, display: "Progress | None" = None
) -> Iterator[Callable[[int], None]]:
    """Adds a bar to the display, or else draws its own. A log gets one line instead."""
    from rich import progress as bars

    from farm.cli.consoles import PlainConsole

    title = f"{title} ({size / 1e9:.1f} GB)"
    with ExitStack() as stack:
        if display is None:
            console = PlainConsole(stderr=True)
            display = bars.Progress(
                bars.TextColumn("{task.description}", markup=False),
                bars.BarColumn(20),
                bars.TaskProgressColumn(),
                console=console,
                transient=True,
                disable=not console.is_terminal,
                redirect_stdout=False,
            )
            if not display.disable:
                stack.enter_context(display)
        if display.disable:
            display.console.print(title, soft_wrap=True)
        task = display.add_task(title, total=size // 1_000_000, doing="MB")
        stack.callback(display.remove_task, task)
        yield lambda count: display.advance(task, count / 1e6)
