"""Reading YAML to lists, mappings and text that know their line."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from voirdire.errors import InputError
from voirdire.formats.rubrics.entries import MAX_DEPTH, TOO_DEEP, Entry, LocatedText

# Aliases may repeat a block of criteria for each item, but not multiply it without end.
_MAX_REPEATED = 2_000_000
_CHARACTERS_PER_VALUE = 50
_STANDARD_TAGS = {f"tag:yaml.org,2002:{tag}" for tag in ("str", "int", "float", "bool", "null", "seq", "map")}


def read_yaml(text: str, name: str) -> Any:
    """Parse YAML to lists, mappings and text, so `no` and `007` stay as written. Documents form a list."""
    try:
        events = yaml.parse(text, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        builder = _YamlBuilder(events, name)
        documents = [builder.value(next(events), 0) for e in events if isinstance(e, yaml.DocumentStartEvent)]
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        if "nesting depth" in cause:  # libyaml's own limit, which its look-ahead can reach first
            raise InputError(f"{name}: {TOO_DEEP}") from error
        where = f"{name}, line {mark.line + 1}" if mark else name
        raise InputError(f"{where}: not valid YAML ({cause}). {_yaml_advice(text)}") from error
    documents = [document for document in documents if document is not None]
    return documents[0] if len(documents) == 1 else documents


def _yaml_advice(text: str) -> str:
    if text.lstrip().startswith("```"):
        return "It starts with a code fence (```). Remove the first and the last line."
    if found := re.search(r"(?m)(?:^ *-?|:)\u00a0", text):
        line = text.count("\n", 0, found.end()) + 1
        return f"Line {line} has a no-break space, as text from a web page does. Type a plain space there."
    return "Indent with spaces, and put quotes around a criterion that holds a colon or starts with a sign."


def _line(event: Any) -> str:
    return f"line {event.start_mark.line + 1}"


class _YamlBuilder:
    def __init__(self, events: Iterator[Any], name: str) -> None:
        self.events, self.name = events, name
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.size = self.repeated = 0

    def refuse(self, event: Any, cause: str) -> InputError:
        return InputError(f"{self.name}, {_line(event)}: {cause}")

    def value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event)
        if depth > MAX_DEPTH:
            raise self.refuse(event, TOO_DEEP)
        if event.tag not in (None, "!") and event.tag not in _STANDARD_TAGS:
            raise self.refuse(
                event, f"the tag {event.tag} is not read. Remove it, or put the text in quotes."
            )
        before = self.size
        self.size += 1
        found: Any
        if isinstance(event, yaml.ScalarEvent):
            self.size += len(event.value) // _CHARACTERS_PER_VALUE
            found = None
            if event.style or event.value not in ("", "~", "null"):
                found = LocatedText(event.value)
                found.location = _line(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            found = [self.value(child, depth + 1) for child in self.inside()]
        else:
            found = self.mapping(event, depth)
        if event.anchor:
            self.anchors[event.anchor] = found, self.size - before
        return found

    def inside(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def alias(self, event: Any) -> Any:
        if event.anchor not in self.anchors:
            raise self.refuse(
                event, f"the alias *{event.anchor} has no finished anchor above it. Write it out."
            )
        found, size = self.anchors[event.anchor]
        self.size += size
        self.repeated += size
        if self.repeated > _MAX_REPEATED:
            raise self.refuse(event, f"aliases expand to over {_MAX_REPEATED:,} values. Use fewer of them.")
        return found

    def mapping(self, start: Any, depth: int) -> Entry:
        found, merged = Entry(), dict[str, Any]()
        found.location = _line(start)
        for event in self.inside():
            key, value = self.value(event, depth + 1), self.value(next(self.events), depth + 1)
            if not isinstance(key, str):
                raise self.refuse(event, "a key is not text. Put quotes around a line that holds braces.")
            if key in found:
                raise self.refuse(event, f'duplicate key "{key}". Remove or rename one.')
            if key == "<<":
                for other in value if isinstance(value, list) else [value]:
                    merged = {**other, **merged} if isinstance(other, dict) else merged
            else:
                found[key] = value
        found.update({key: value for key, value in merged.items() if key not in found})
        return found
