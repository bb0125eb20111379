"""What a judge is shown."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Case:
    """What a judge is shown: one response and one criterion, or a pair of responses.

    A judge function takes a `Case` and returns a verdict. A case never holds a label, an earlier verdict or
    the system's name. Text that the data lacks is "", and a chat is rendered as text.

    Attributes:
        prompt: The task that was given.
        response: The output to grade. Empty for a pair.
        criterion: The sentence to check.
        rubric: All of the response's criteria, one to a line.
        reference: A reference answer.
        response_a: In a pair, the response that is shown first.
        response_b: In a pair, the response that is shown second.
        scale: "binary", "pair" or a range such as "1-5".
        messages: The prompt and the response as one list of chat messages, where the data held a chat.
        extra: The data's other columns, by name.

    Each case has its own `messages` and `extra`, so editing them changes no other case.

    Example:
        >>> def judge(case: Case) -> bool:
        ...     return "Friday" in case.response
    """

    prompt: str = ""
    response: str = ""
    criterion: str = ""
    rubric: str = ""
    reference: str = ""
    response_a: str = ""
    response_b: str = ""
    scale: str = "binary"
    messages: list[dict[str, Any]] = field(default_factory=list)
    extra: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Judges may edit these, and `dataclasses.replace` would otherwise hand the same ones to the copy.
        object.__setattr__(self, "messages", _copied(self.messages))
        object.__setattr__(self, "extra", _copied(dict(self.extra)))

    def swapped(self) -> "Case":
        """The same pair in the other order."""
        return replace(self, response_a=self.response_b, response_b=self.response_a)


def _copied(value: Any) -> Any:
    """Copy nested lists and dicts, and share their texts. This is several times quicker than `deepcopy`."""
    if isinstance(value, dict):
        return {key: _copied(part) for key, part in value.items()}
    return [_copied(part) for part in value] if isinstance(value, list) else value
