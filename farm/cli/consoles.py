"""Rich's console, as every command uses it: users' text is never markup or a control code."""

import sys
from collections.abc import Iterable
from typing import Any

from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.text import Text

from farm.cli import terminal


class PlainConsole(Console):
    def __init__(self, stderr: bool = False) -> None:
        file = terminal.styled(sys.stderr if stderr else sys.stdout)
        super().__init__(file=file, markup=False, highlight=False, emoji=False)

    def render_str(self, text: str, **options: Any) -> Text:
        """Replacing the codes before a table is laid out keeps its columns straight."""
        return super().render_str(text.translate(terminal.VISIBLE), **options)

    def render(
        self, renderable: RenderableType, options: ConsoleOptions | None = None
    ) -> Iterable[Segment]:
        for segment in super().render(renderable, options):
            visible = segment.text.translate(terminal.VISIBLE)
            yield segment if segment.control else segment._replace(text=visible)
