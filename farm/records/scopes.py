"""Scopes: where a run's model came from, which decides whose history it joins."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scope:
    suite: str  # the suite's name
    # The path of the suite file or, without one, of the model. It is empty for a suite that gives
    # itself a name. None, like the next, is for history from before scopes were recorded.
    place: str | None = ""
    inputs: str | None = ""  # the paths that `--inputs` gave

    def continues(self, owner: "Scope") -> bool:
        """Whether a run of this scope goes on with the history of another."""
        same_place = not self.place or owner.place in (None, self.place)
        return self.suite == owner.suite and same_place and owner.inputs in (None, self.inputs)

    @property
    def label(self) -> str:
        """The scope in words, as it stands in the key of a case."""
        where = self.place or f"the suite {self.suite}"
        return f"{where} with the inputs {self.inputs}" if self.inputs else where
