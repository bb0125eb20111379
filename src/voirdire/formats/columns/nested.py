"""Unpack cells that hold several things: a chat, a list of rollouts, or criteria with their verdicts."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any

import polars as pl

from voirdire.formats import vocabulary
from voirdire.formats.columns.mapping import ColumnMapper
from voirdire.formats.containers.raw import RawTable, from_records
from voirdire.formats.vocabulary import read_heading, snake_case
from voirdire.table import chat, schema
from voirdire.table.cells import dump_json, map_distinct, parse_nested, text_series
from voirdire.table.text import distinct_rows, distinct_texts, response_hash, row_digests
from voirdire.text import listed


def split_chats(mapper: ColumnMapper) -> None:
    """Make a column of whole conversations into the prompt and the response that are missing."""
    raw = mapper.raw
    _chats_as_json(mapper)
    chats = [name for name in mapper.unmapped if snake_case(name) in vocabulary.CHATS]
    chats = [name for name in chats if any(map(chat.messages_of, raw.frame[name].drop_nulls().head(20)))]
    if mapper.has("response_a") or mapper.has("prompt") & mapper.has("response") or not chats:
        return
    if len(chats) > 1:
        raise mapper.ambiguity_error("response", chats)
    distinct, indices = distinct_texts(raw.frame[chats[0]])
    halves = [split_chat(cell, has_prompt=mapper.has("prompt")) for cell in distinct]
    made = {
        name: text_series(name, [two[side] for two in halves]).gather(indices)
        for side, name in enumerate(("prompt", "response"))
        if not mapper.has(name) and any(two[side] for two in halves)
    }
    raw.frame = raw.frame.drop(pl.selectors.by_name(chats[0])).hstack(list(made.values()))
    mapper.renamed[" and ".join(made)] = chats[0]


def split_chat(cell: str | None, has_prompt: bool) -> tuple[Any, Any]:
    """The response starts after the last thing that the user said; beside a prompt column, the first."""
    messages = chat.messages_of(cell)
    if messages is None:
        return None, cell
    roles = [chat.speaker(message) for message in messages]
    starts = [at for at, role in enumerate(roles) if role == "assistant"]
    if not starts:
        return messages, None
    asked = max((at for at in range(starts[-1]) if roles[at] == "user"), default=-1)
    cut = starts[0] if has_prompt else next(at for at in starts if at > asked)
    return messages[:cut] or None, messages[cut:]


def _chats_as_json(mapper: ColumnMapper) -> None:
    """A lone message is a chat too, and so is the Python spelling of one that pandas writes to CSV."""

    def respelled(cell: str) -> str:
        value = parse_nested(cell)
        text = dump_json([value] if isinstance(value, dict) and "content" in value else value)
        return text if chat.messages_of(text) else cell

    for name in mapper.raw.columns:
        if name in ("prompt", *schema.RESPONSE_TEXTS) or snake_case(name) in vocabulary.CHATS:
            cells = mapper.raw.frame[name]
            if cells.str.contains(r"""^(?:\[\{'|\{["'](?:role|content)["'])""").any():
                mapper.raw.assign(map_distinct(cells, respelled))


_RESPONSES = vocabulary.RESPONSE_LISTS
# A list of as many criteria as there are responses is still about each of them.
_SHARED_LISTS = ("criteria", "rubric", "rubrics", "checklist", "requirements", "weights", "tags", "traits")
_IDENTITY = (*schema.CASE_KEY, *schema.ALTERABLE, "judge", "trial", "order", "annotator")


def spread(mapper: ColumnMapper) -> None:
    """Give each response in a list its own row. Lists of the same length, such as rewards, go with it."""
    raw = mapper.raw
    if not any(snake_case(name) in _RESPONSES for name in raw.columns):
        return
    lists = {name: cells for name in raw.columns if (cells := _parse_lists(raw.frame[name]))}
    listing = next((name for name in lists if snake_case(name) in _RESPONSES), None)
    if listing is None or mapper.has("response", "response_a"):
        return
    sizes = list(map(len, lists[listing]))
    beside = {}
    for name, cells in lists.items():
        at = next((at for at, values in enumerate(cells) if len(values) != sizes[at]), None)
        if at is None and name != listing and snake_case(name) not in _SHARED_LISTS:
            beside[name] = cells
        elif at is not None and snake_case(name) in ("rewards", "scores", "verdicts", "labels"):
            raise raw.error(
                f'"{name}" lists {len(cells[at])} values for {sizes[at]} responses. Give one for each.',
                raw.frame[schema.ROW][at],
            )
    found = from_records(raw.name, _responses(lists[listing], beside)).frame
    kept = (cells.gather(found[schema.ROW]) for cells in raw.frame if cells.name not in (listing, *beside))
    raw.frame = pl.DataFrame({cells.name: cells for cells in (*kept, *found.drop(schema.ROW))})
    mapper.profiles.clear()
    raw.roles |= dict.fromkeys((listing, *beside), "a row for each entry")
    raw.note(f"each response in {listed([listing, *beside])} became a row.")


def _parse_lists(cells: pl.Series) -> list[list[Any]] | None:
    """The cells as lists, if each is one and they are no chats."""
    are_bracketed = not cells.has_nulls() and cells.str.starts_with("[").all()
    if not are_bracketed or any(map(chat.messages_of, cells.head(20))):
        return None
    values = [parse_nested(cell) for cell in cells]
    return [v for v in values if isinstance(v, list)] if any(values) and None not in values else None


def _responses(
    listing: list[list[Any]], beside: dict[str, list[list[Any]]]
) -> Iterator[tuple[int, dict[str, Any]]]:
    for at, responses in enumerate(listing):
        if not responses:
            yield at, {"response": None}
        for index, response in enumerate(responses):
            is_record = isinstance(response, dict) and "role" not in response
            row = dict(response) if is_record else {"response": response}
            if field := next((key for key in ("response", "text", "content") if key in row), None):
                row["response"] = row.pop(field)
            # Its own id would be taken for the item's.
            row["response_id"] = row.pop("id", row.get("response_id", index))
            yield at, row | {name.removesuffix("s"): cells[at][index] for name, cells in beside.items()}


def number_repeats(raw: RawTable, column: str) -> None:
    """`--column response_id=auto` and `trial=auto`: the second row like an earlier one is a second one."""
    frame = raw.frame
    if not (identity := raw.present(*_IDENTITY)):
        return
    alike = row_digests(frame.select(identity))
    count = alike.select(pl.int_range(pl.len()).over(alike.columns)).to_series().cast(pl.String)
    if column == "response_id":
        texts = schema.conform(frame, schema.of_text(column, *schema.RESPONSE_TEXTS))
        base = texts[column].fill_null(response_hash(texts))
        count = pl.select(pl.concat_str(base, count, separator="-", ignore_nulls=True)).to_series()
    raw.assign(count.alias(column))


_CRITERION_NAMES = ("criterion", *sorted(vocabulary.ALIASES["criterion"]))
_CRITERIA = vocabulary.CRITERIA_LISTS
_CRITERION_FIELDS = (*_CRITERION_NAMES, "text", "description", "name", "title")
_BESIDE = {"weight", "weights", "rationale", "rationales", "reasons", "explanations"}
_LIST_OR_OBJECT = r"^\s*(?:\{|\[\s*(?:[\]\"'{\d-]|true|false|null|True|False|None))"

_ROLES = ("verdict", "label")
_UNGRADED = "(not graded)"

Child = dict[str, Any]


def expand(mapper: ColumnMapper) -> None:
    """Give each criterion in a list or object a row of its own."""
    raw = mapper.raw
    columns = [name for name in raw.columns if _may_nest(name) and _is_nested(raw.frame[name])]
    lists = [name for name in columns if snake_case(name) in _CRITERIA]
    if len(lists) > 1 and "criterion" not in lists:
        raise mapper.ambiguity_error("criterion", lists)
    listing = "criterion" if "criterion" in lists else next(iter(lists), None)
    if listing != "criterion" and mapper.has("criterion"):
        listing = None
    values = [name for name in columns if name not in lists]
    if listing is None and all(snake_case(name) in _BESIDE for name in values):
        return
    plain_values = [n for n in raw.columns if n not in columns and _role(n) and mapper.profile(n).graded]
    used = [*([listing] if listing else []), *values, *plain_values]
    firsts, indices = distinct_rows(raw.frame.select(used))
    distinct = raw.frame.select(*used, schema.ROW)[firsts]
    children = (
        (index, child)
        for index, (*cells, row) in enumerate(distinct.iter_rows())
        for child in _children(dict(zip(used, cells, strict=True)), listing, partial(raw.error, row=row))
    )
    found = from_records(raw.name, children).frame.rename({schema.ROW: "_cell"})
    links = indices.cast(pl.Int64).to_frame("_cell").with_row_index("_at")
    links = links.join(
        found.select("_cell").with_row_index("_child"), on="_cell", maintain_order="left_right"
    )
    rows = {name: raw.frame[name].gather(links["_at"]) for name in raw.frame.columns if name not in used}
    for inner in (cells.rechunk().gather(links["_child"]) for cells in found.drop("_cell")):
        rows[inner.name] = inner.fill_null(rows[inner.name]) if inner.name in rows else inner
    raw.frame = pl.DataFrame(rows)
    mapper.profiles.clear()
    if mapper.has("criterion"):
        nested = [mapper.own_name(name) for name in used if name in columns]
        raw.roles |= dict.fromkeys(nested, "a row for each criterion")
        raw.note(f"each criterion in {listed(nested)} became a row.")


def _may_nest(name: str) -> bool:
    return snake_case(name) in _CRITERIA | _BESIDE or read_heading(name, False, {}).criterion is None


def _is_nested(cells: pl.Series) -> bool:
    """Most cells must be, since a criterion or a rationale may itself start with a bracket."""
    sample = cells.drop_nulls().head(200)
    values = [parse_nested(cell) for cell in sample.filter(sample.str.contains(_LIST_OR_OBJECT))]
    values = [value for value in values if value is not None and not chat.messages_of(dump_json(value))]
    return len(values) > sample.len() / 2


def _children(cells: Mapping[str, Any], listing: str | None, fail: Callable[[str], Exception]) -> list[Child]:
    """The rows that one row's cells give: at least one."""
    parsed = {name: cell if (v := parse_nested(cell)) is None else v for name, cell in cells.items()}
    children = _listed(parsed.pop(listing), None) if listing else []
    whole: Child = {}
    for name, value in sorted(parsed.items(), key=lambda entry: snake_case(entry[0]) in _BESIDE):
        if not isinstance(value, list | dict) or _is_one_value(value):
            whole |= _value(name, value)
        elif isinstance(value, dict) or any(isinstance(e, dict) and _criterion_field(e) for e in value):
            for entry in _listed(value, name):
                same = (c for c in children if entry["criterion"] in (c["criterion"], c.get("criterion_id")))
                if (child := next(same, None)) is None:
                    children.append(entry)
                else:
                    child |= {key: part for key, part in entry.items() if key != "criterion"}
        elif len(value) == len(children):
            for child, entry in zip(children, value, strict=True):
                child |= _value(name, entry)
        elif value:
            raise fail(
                f'"{name}" lists {len(value)} values for {len(children)} criteria. Give a value for each '
                'criterion in a "criteria" list, or an object such as {"clarity": 4}.'
            )
    children, whole = [_with_roles(child) for child in children], _with_roles(whole)
    given = {role for child in children for role in _ROLES if child.get(role) is not None}
    overall = {role for role in _ROLES if whole.get(role) is not None}
    if not overall or not children or (len(children) == 1 and not given & overall):
        return [whole | child for child in children] or [whole]
    # A value beside several criteria is about the response as a whole.
    ungraded = {_UNGRADED: True} if "verdict" in overall - given else {}
    return [*(child | ungraded for child in children), {**whole, "criterion": schema.OVERALL}]


@lru_cache(maxsize=4096)
def _role(name: str) -> str | None:
    if name == "judge" or not vocabulary.names_a_value(name):
        return None
    heading = read_heading(name, True, {})
    is_plain = (heading.criterion is None and heading.who is None) or snake_case(name) in vocabulary.OUTCOMES
    return heading.role_or_verdict if is_plain else None


def _with_roles(child: Child) -> Child:
    """The child with its verdict and its label under those names, where there is no doubt."""
    for role in _ROLES:
        keys = [key for key in child if _role(key) == role]
        if len(keys) == 1:
            child = {role if key == keys[0] else key: value for key, value in child.items()}
    return child


def mark_ungraded(raw: RawTable) -> None:
    """Criteria that only stood beside an overall verdict have no judge, and so no missing verdict."""
    if _UNGRADED in raw.columns:
        judge = pl.col("judge") if "judge" in raw.columns else pl.lit(schema.RECORDED)
        raw.assign(judge=pl.when(pl.col(_UNGRADED).is_null()).then(judge))
        raw.frame = raw.frame.drop(_UNGRADED)


def _listed(value: Any, column: str | None) -> list[Child]:
    """The criteria in a cell. `column` names the values that come with them; None in a list of criteria."""
    if isinstance(value, dict) and (column or not _criterion_field(value)):
        if column:
            return [{"criterion": key, **_value(column, entry)} for key, entry in value.items()]
        return [_described(key, entry) for key, entry in value.items()]
    entries = value if isinstance(value, list) else [value]
    return [_entry(e, column) if isinstance(e, dict) else {"criterion": e} for e in entries if e is not None]


def _described(key: str, entry: Any) -> Child:
    """`{"clarity": "Is clear."}` gives an id and a text, and `{"clarity": 4}` a verdict."""
    if isinstance(entry, dict):
        return _entry({"id": key, **entry} if _criterion_field(entry) else {"criterion": key, **entry}, None)
    if isinstance(entry, str) and " " in entry.strip() and entry.lower() != "not met":
        return {"criterion_id": key, "criterion": entry}
    return {"criterion": key, "verdict": entry}


def _criterion_field(entry: Mapping[str, Any]) -> str | None:
    keys = {snake_case(key): key for key in entry if isinstance(entry[key], str)}
    return next((keys[name] for name in _CRITERION_FIELDS if name in keys), None)


def _entry(entry: Mapping[str, Any], column: str | None) -> Child:
    field = _criterion_field(entry)
    rest = {"criterion_id" if snake_case(k) == "id" else k: part for k, part in entry.items() if k != field}
    if column and _is_one_value(rest):
        rest = _value(column, rest)
    return {**rest, "criterion": entry[field] if field else rest.get("criterion_id")}


def _value_fields(value: Mapping[str, Any]) -> list[str]:
    return [key for key in value if snake_case(key) in vocabulary.VALUE_WORDS | vocabulary.OUTCOMES]


def _is_one_value(value: Any) -> bool:
    """`{"score": 4, "reason": "..."}` is one verdict, while `{"correct": true, "clear": false}` is two."""
    if not isinstance(value, dict) or len(fields := _value_fields(value)) != 1:
        return False
    has_reason = any(snake_case(k) in vocabulary.REASON_WORDS and isinstance(value[k], str) for k in value)
    return (
        snake_case(fields[0]) in {"value", *vocabulary.VALUE_WORDS} or has_reason or "criterion_id" in value
    )


def _value(column: str, value: Any) -> Child:
    if not _is_one_value(value):
        return {column: value}
    (field,) = _value_fields(value)
    is_label = read_heading(column, True, {}).role == "label"
    return {column: value[field]} | {
        f"label_{k}" if is_label and k != "criterion_id" else k: part
        for k, part in value.items()
        if k != field
    }
