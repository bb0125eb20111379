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

    def swapped(self) -> "Case":
        """The same pair in the other order."""
        return replace(self, response_a=self.response_b, response_b=self.response_a)
