"""Input that can be read in more than one way, and the settings that would settle it."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from voirdire.errors import InputError
from voirdire.spelling import shell_command

# Reading options by keyword, such as {"columns": {"label": "gold"}}.
Choice = Mapping[str, Any]


class AmbiguousInputError(InputError):
    """A question for the user. `voirdire init` asks it: one of `choices`, or what each of `words` means."""

    def __init__(
        self, message: str, file: str = "", choices: Sequence[Choice] = (), words: Sequence[str] = ()
    ) -> None:
        super().__init__(message + pointer_to_init(file))
        self.question, self.choices, self.words = message, choices, words


class SeveralTablesError(InputError):
    """A file that holds several tables. `paths` name them as `FILE#NAME`, the likeliest first."""

    def __init__(self, message: str, paths: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.paths = paths


def pointer_to_init(file: str) -> str:
    """Return the sentence that ends a message about a doubtful reading. A frame gets none."""
    if not any(os.path.isfile(name) for name in (file, file.rpartition("#")[0])):  # noqa: PTH113
        return ""
    return f" To see and set how it is read: {shell_command('init', [file], {})}"
