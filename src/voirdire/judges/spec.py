"""From what the user names (a model, a TOML file, a function) to a judge or a writer."""

import os
import tomllib
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from voirdire.decoding import read_text
from voirdire.errors import InputError
from voirdire.judges.base import Judge, Writer
from voirdire.judges.confidence import is_probability
from voirdire.judges.function import FunctionJudge, FunctionWriter
from voirdire.judges.model import ModelJudge, ModelWriter
from voirdire.judges.panel import Abstaining, Cascade, Panel, Votes
from voirdire.judges.schema import FewShotExample, JudgeSpec
from voirdire.judges.splitting import SplitJudge
from voirdire.llm.endpoints import Price
from voirdire.llm.providers import PROVIDER_KEYS
from voirdire.llm.user_code import load_function

_Given = str | Path | Callable[..., Any] | JudgeSpec
_OPTIONS = ("temperature", "max_tokens", "top_p", "seed", "reasoning_effort", "response_format")


def resolve_judge(
    spec: _Given | Judge,
    base_url: str | None = None,
    values: Mapping[str, str] | None = None,
    cutoff_for: Callable[[float | None], float | None] = lambda own: own,
) -> Judge:
    """Return the judge that `spec` names. One that is a `Judge` already stays as it is.

    Args:
        base_url: The server of each model that has none of its own.
        values: Maps what a function returns or a model replies to our words, or to "null", before it is
            read on the scale. A judge's own `verdicts` come first.
        cutoff_for: Gives the cutoff to use, from the judge's own.
    """
    if isinstance(spec, Judge):
        return spec
    if callable(spec):
        return FunctionJudge(spec, values=values, cutoff=cutoff_for(None))
    resolved = spec_of(spec, base_url)
    resolved = resolved.model_copy(update={"cutoff": cutoff_for(resolved.cutoff)})
    try:
        return judge_from_spec(resolved, values)
    except InputError as error:
        if str(spec).endswith(".toml"):
            raise InputError(f"{spec}: {error}") from error
        raise


def resolve_writer(spec: _Given | Writer, base_url: str | None = None) -> Writer:
    if isinstance(spec, Writer):
        return spec
    if callable(spec):
        return FunctionWriter(spec)
    resolved = spec_of(spec, base_url)
    if resolved.members:
        raise InputError(f"{resolved.name or 'the writer'} is a panel, which cannot write. Name one model.")
    if resolved.function:
        return FunctionWriter(load_function(resolved.function), resolved.name, resolved.timeout)
    return ModelWriter(resolved)


def judge_from_spec(spec: JudgeSpec, values: Mapping[str, str] | None = None) -> Judge:
    judge: Judge
    by_votes = spec.confidence == "votes"
    if spec.members:
        judge = _composite(spec, values)
    elif spec.function:
        function = load_function(spec.function)
        is_needed = not by_votes and (spec.confidence == "stated" or spec.min_confidence is not None)
        judge = FunctionJudge(
            function, spec.name, spec.timeout, values, spec.cutoff, needs_confidence=is_needed
        )
    else:
        judge = (SplitJudge if spec.shorten == "split" else ModelJudge)(spec, values)
    if spec.votes > 1:
        judge = Votes(judge, spec.votes, spec.cutoff, by_votes=by_votes)
    if spec.min_confidence is not None:
        judge = Abstaining(judge, spec.min_confidence)
    judge.values, judge.cutoff = values, spec.cutoff
    return judge


def _composite(spec: JudgeSpec, values: Mapping[str, str] | None) -> Judge:
    """A panel's cutoff up to 1 is on its votes. Any other is that of each member with none of its own."""
    is_panel = spec.combine == "majority"
    own_cutoff = spec.cutoff if is_panel and is_probability(spec.cutoff) else None
    specs = [spec_of(member) for member in spec.members]
    if own_cutoff is None:
        specs = [s.model_copy(update={"cutoff": spec.cutoff}) if s.cutoff is None else s for s in specs]
    if spec.min_confidence is not None and spec.confidence is None:
        for member in specs:
            if member.model and not (member.confidence or member.reads_logprobs):
                own = ' Or give the panel confidence = "votes".' if is_panel else ""
                raise InputError(
                    f"min_confidence needs a confidence, and {member.name or member.model} gives none. "
                    f"Set confidence in each member.{own}"
                )
    if not is_panel:
        # The cascade's own threshold must pass a case on, and not only hold back the first verdict on it.
        least = None if spec.confidence else spec.min_confidence
        specs = [
            s.model_copy(update={"min_confidence": least}) if s.min_confidence is None else s for s in specs
        ]
    members = [judge_from_spec(member, values) for member in specs]
    if is_panel:
        return Panel(members, spec.name, spec.weights, own_cutoff, by_votes=spec.confidence == "votes")
    return Cascade(members, spec.name)


def spec_of(text: str | Path | JudgeSpec, base_url: str | None = None) -> JudgeSpec:
    """Return the spec that `text` names, members and all. `base_url` serves models without one."""
    if not isinstance(text, str | Path | JudgeSpec):
        raise InputError(f"a judge is a name, a path or a function, not a {type(text).__name__}.")
    return _resolved(text, base_url, Path(), ())


def spec_to_toml(spec: JudgeSpec, folder: Path | None = None) -> str:
    """Return `spec` as a TOML file. Its paths are relative to `folder`, or else absolute."""
    return tomli_w.dumps(_keys(spec, folder))


def _keys(spec: JudgeSpec, folder: Path | None) -> dict[str, Any]:
    keys = spec.model_dump(exclude_defaults=True)
    if spec.function:
        path, _, name = spec.function.rpartition(":")
        keys["function"] = f"{os.path.relpath(path, folder) if folder else Path(path).absolute()}:{name}"
    if spec.members:
        keys["members"] = [_keys(spec_of(member), folder) for member in spec.members]
    return keys


def _resolved(
    given: str | Path | JudgeSpec, base_url: str | None, folder: Path, inside: tuple[Path, ...]
) -> JudgeSpec:
    if not isinstance(given, JudgeSpec):
        return _named(str(given).strip(), base_url, folder, inside)
    changes: dict[str, Any] = {"members": [_resolved(m, base_url, folder, inside) for m in given.members]}
    if given.function:
        changes["function"] = str(folder / os.path.expanduser(given.function))  # noqa: PTH111
    if given.model and base_url and not given.base_url:
        changes["base_url"] = base_url
        # The file's author meant that key for its provider, not for an address given later.
        if given.api_key_env in PROVIDER_KEYS:
            changes["api_key_env"] = None
    return given.model_copy(update=changes)


def _named(text: str, base_url: str | None, folder: Path, inside: tuple[Path, ...]) -> JudgeSpec:
    name, sign, rest = text.partition("=")
    is_file = any(os.path.isfile(folder / path) for path in (text, text.rpartition(":")[0]))  # noqa: PTH113
    if not text or (sign and not is_file and not (name.strip() and rest.strip())):
        raise InputError(f'"{text}" names no judge. Write SPEC or NAME=SPEC, as in mine=judge.toml.')
    if sign and not is_file:
        return _named(rest.strip(), base_url, folder, inside).model_copy(update={"name": name.strip()})
    if text.lower().endswith(".toml"):
        path = folder / os.path.expanduser(text)  # noqa: PTH111
        if path.resolve() in inside:
            raise InputError(f"{path}: is a member of itself. Remove it from members.")
        return _resolved(_read(path), base_url, path.parent, (*inside, path.resolve()))
    if text.endswith(".py"):
        raise InputError(f"{text}: name the function too, as in {text}:grade.")
    spec = JudgeSpec(function=text) if text.rpartition(":")[0].endswith(".py") else JudgeSpec(model=text)
    return _resolved(spec, base_url, folder, inside)


def _read(path: Path) -> JudgeSpec:
    try:
        keys = tomllib.loads(read_text(path))
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: is not TOML ({error}). Mend that line.") from error
    if "members" in keys:
        keys.setdefault("name", path.stem)
    try:
        return JudgeSpec.model_validate(keys)
    except ValidationError as error:
        # Not chained: pydantic's own text quotes the values, and one may be a key.
        raise InputError(f"{path}: {_explained(error)}.") from None


def _explained(error: ValidationError) -> str:
    # A misspelt key explains the other complaints, and the deepest is the one about an inline member.
    worst = max(error.errors(), key=lambda e: (e["type"] == "extra_forbidden", "JudgeSpec" in str(e["loc"])))
    steps = [step for step in worst["loc"] if isinstance(step, int) or not _is_type_name(step)]
    location = " ".join(str(step + 1) if isinstance(step, int) else step for step in steps)
    if worst["type"] != "extra_forbidden":
        message = worst["msg"].removeprefix("Value error, ").replace("Input should", "should")
        return f"{location}: {message}" if location else message
    model = Price if "price" in steps[:-1] else FewShotExample if "examples" in steps[:-1] else JudgeSpec
    known = model.model_fields
    close = get_close_matches(str(steps[-1]), [*known, *_OPTIONS], n=1, cutoff=0.7)
    hint = f"Did you mean {close[0]}? " if close else ""
    if close and close[0] in _OPTIONS:
        hint = f"A parameter of the request goes in options = {{ {close[0]} = ... }}. "
    return f'unknown key "{location}". {hint}The keys are {", ".join(known)}'


def _is_type_name(step: str) -> bool:
    """pydantic names the branch of a union among the keys that lead to an error."""
    return "[" in step or step in ("str", "bool", "int", "float", "constrained-int", "JudgeSpec")
