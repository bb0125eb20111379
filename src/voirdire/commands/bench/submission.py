"""A submission's folder as text: which files can be shown, and which of them bear on a requirement."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from voirdire.checks.builders import excerpt
from voirdire.commands.rubric.replies import DATA_RULE, fenced, writer_prompt
from voirdire.judges.base import Prompt

MOST_FILES_SHOWN = 10
_FILE_CHARACTERS = 12_000
_SHOWN_CHARACTERS = 60_000
_LISTED_CHARACTERS = 20_000
_PASSAGE = 1_500
_MOST_BYTES_READ = 256 * 1024
_MOST_FILES = 2_000

# Installed packages are not the submitter's work, and a graded tree would give the labels away.
_SKIPPED = {"node_modules", "__pycache__", "site-packages", "venv", "expected_result.json"}
# What PaperBench runs, and what that printed.
_RUN_FILES = ("reproduce.sh", "reproduce.log")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+(?:\.\d+)?|[^\W\da-zA-Z_]")


def _words(text: str) -> list[str]:
    """Names such as `trainPolicy` and `train_policy` come apart, and the start of a word stands for it."""
    return [word.lower()[:6] for word in _WORD.findall(text)]


def read_text(path: Path) -> str | None:
    """A plain file's text, or the start and end of a huge one's. None for a link or a binary file."""
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        content = file.read(_MOST_BYTES_READ + 1)
        if len(content) > _MOST_BYTES_READ:
            half = _MOST_BYTES_READ // 2
            file.seek(-half, os.SEEK_END)
            content = content[:half] + "\n[… the middle of a large file …]\n".encode() + file.read(half)
    text = content.decode(errors="replace")
    return None if "\0" in text or text.count("\ufffd") > len(text) / 10 else text


class Submission:
    """The text files under one folder. No link is followed, and nothing hidden, such as `.env`, is read."""

    def __init__(self, folder: Path) -> None:
        self.texts: dict[str, str] = {}
        self.others: list[str] = []  # listed by name only
        self.left_out: Counter[str] = Counter()
        # Shallow files first, so that a folder of data cannot crowd out the code.
        for path in sorted(self._files(folder), key=lambda path: (len(path.parts), path)):
            name = path.relative_to(folder).as_posix().encode(errors="replace").decode()
            if len(self.texts) >= _MOST_FILES:
                self.left_out[f"past the first {_MOST_FILES:,}"] += 1
                continue
            try:
                text = read_text(path)
            except OSError:
                text = None
            if text is None:
                self.others.append(name)
                self.left_out["binary or unreadable"] += 1
            else:
                self.texts[name] = text

    def _files(self, folder: Path) -> Iterator[Path]:
        for directory, folders, files in os.walk(folder):
            for names in (folders, files):
                links = [name for name in names if Path(directory, name).is_symlink()]
                self.left_out.update(["links"] * len(links))
                names[:] = [n for n in names if not (n.startswith(".") or n in _SKIPPED or n in links)]
            yield from (Path(directory, name) for name in files)

    @cached_property
    def listing(self) -> str:
        return excerpt("\n".join(sorted([*self.texts, *self.others])), _LISTED_CHARACTERS)

    @cached_property
    def _index(self) -> tuple[Any, Any]:
        vectorizer = TfidfVectorizer(analyzer=_words, sublinear_tf=True)
        # A file's name says more than any one of its lines.
        return vectorizer, vectorizer.fit_transform(
            f"file {f'{name} ' * 5}{text}" for name, text in self.texts.items()
        )

    def _closest_first(self, requirement: str, vectors: Any) -> Any:
        """The indices of `vectors`, by their likeness to the requirement."""
        similarity = (vectors @ self._index[0].transform([requirement]).T).toarray().ravel()
        return np.argsort(-similarity, kind="stable")

    def select_files(self, requirement: str, about_a_run: bool, reply: str | None = None) -> list[str]:
        """The files that a model's `reply` names, or else those closest to the requirement in wording."""
        if not self.texts:
            return []
        chosen = self.named_in(reply or "")
        if not chosen:
            names = list(self.texts)
            chosen = [names[i] for i in self._closest_first(requirement, self._index[1])]
        run = [name for name in _RUN_FILES if about_a_run and name in self.texts]
        return list(dict.fromkeys([*run, *chosen]))[:MOST_FILES_SHOWN]

    def named_in(self, reply: str) -> list[str]:
        """Only names from the listing count, so a reply cannot reach outside the folder."""
        lines = (
            re.sub(r"^(?:[-*]|\d+[.)])\s+", "", line.strip()).strip("`\"',") for line in reply.splitlines()
        )
        return [name for line in lines if (name := line.removeprefix("./")) in self.texts]

    def selection_prompt(self, requirement: str) -> Prompt:
        system = (
            f"Pick the files of a submission that show whether a requirement is met. Reply with at most "
            f"{MOST_FILES_SHOWN} paths from the listing, one to a line, the most telling first. {DATA_RULE}"
        )
        return writer_prompt(system, fenced("files", self.listing), fenced("requirement", requirement))

    def render(self, names: Sequence[str], requirement: str) -> str:
        """The listing, and those files. Each has an equal share of the room that shorter ones leave."""
        room, texts = _SHOWN_CHARACTERS, {}
        for done, name in enumerate(sorted(names, key=lambda name: len(self.texts[name]))):
            share = min(_FILE_CHARACTERS, room // (len(names) - done))
            texts[name] = self._passages(self.texts[name], requirement, share)
            room -= len(texts[name])
        files = (f"File {name}:\n{fenced('file', texts[name])}" for name in names)
        return "\n\n".join([f"The submission's files:\n{fenced('files', self.listing)}", *files])

    def _passages(self, text: str, requirement: str, most: int) -> str:
        if len(text) <= most:
            return text
        passages = [text[start : start + _PASSAGE] for start in range(0, len(text), _PASSAGE)]
        kept = set(self._closest_first(requirement, self._index[0].transform(passages))[: most // _PASSAGE])
        gap = "\n[… left out …]\n"
        return "".join(
            p if i in kept else gap if i == 0 or i - 1 in kept else "" for i, p in enumerate(passages)
        )
