"""Rollouts that verifiers saved: `traces.jsonl`, and the `results.jsonl` of version 0.1."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from voirdire.formats.containers.file import InputFile
from voirdire.formats.tools.base import (
    Reader,
    Record,
    Row,
    nothing_graded,
    null_verdict,
    passed_through,
    records_of,
    source_of,
    warn_of_ungraded,
)
from voirdire.options import ReadOptions
from voirdire.spelling import option
from voirdire.table.cells import cell_text
from voirdire.table.schema import ROW, Null
from voirdire.table.source import Source
from voirdire.table.text import text_hash
from voirdire.text import listed

_FILES = ("traces.jsonl", "results.jsonl")
_JUDGE = "reward"


@dataclass(frozen=True)
class _Rollout:
    case: Row
    rewards: list[Row]  # none if the rollout broke off before it was scored
    error: str | None


def _is_results(file: InputFile) -> bool:
    return file.has_fields("example_id", "completion", "reward", "metrics", "is_completed")


def _run_file(folder: Path) -> InputFile | None:
    files = (InputFile(folder / name) for name in _FILES if (folder / name).is_file())
    return next(filter(_detects, files), None)


def _detects(file: InputFile) -> bool:
    if file.path.is_dir():
        return _run_file(file.path) is not None
    return (
        _is_results(file)
        or file.has_fields("env", "task", "traces")
        or file.has_fields("task", "nodes", "rewards")
    )


def _read(file: InputFile, options: ReadOptions) -> list[Source]:
    file = (_run_file(file.path) if file.path.is_dir() else None) or file
    if _is_results(file):
        metadata = file.path.with_name("metadata.json")
        model = cell_text(InputFile(metadata).first_record.get("model")) if metadata.is_file() else None
        rollouts = [_of_result(record, model) for record in records_of(file)]
    else:
        rollouts = [rollout for record in records_of(file) for rollout in _of_episode(record)]
    errors = [rollout.error for rollout in rollouts if rollout.error and not rollout.rewards]
    seen: Counter[tuple[str, str]] = Counter()
    rows = []
    for rollout in rollouts:
        # Rollouts of one task may be the same word for word.
        key = rollout.case["item"], rollout.case["system"]
        seen[key] += 1
        rows += [
            rollout.case | {"response_id": seen[key], "judge": _JUDGE} | reward for reward in rollout.rewards
        ]
    if errors and not rows:
        raise nothing_graded(file.path, errors)
    source = source_of(file.path, rows, _notes(rows, _is_results(file)))
    warn_of_ungraded(source, len(errors), len(rollouts))
    return [source]


def _notes(rows: list[Row], is_results: bool) -> Iterator[str]:
    if is_results:
        yield (
            "The verdict is the whole reward, and each reward function is a column. For just one, add "
            f"{option('format', 'verifiers')} and {option('columns', {'verdict': 'NAME'})}."
        )
    elif len(names := sorted({row["criterion"] for row in rows})) > 1:
        yield f"The rewards {listed(names)} are criteria. A score is their weighted mean, not their sum."


def _error(record: Record) -> str | None:
    last = (record.children("errors") or [record.unwrapped("error")])[-1]
    return last.text("message", "error_chain_str", "error", "type")


def _of_result(record: Record, model: str | None) -> _Rollout:
    case = passed_through(record.child("metrics").fields) | {
        ROW: record.row,
        "item": record.need("example_id"),
        "system": model,
        "prompt": record.text("prompt"),
        "response": record.text("completion"),
        "reference": record.text("answer"),
    }
    error, reward = _error(record), record.number("reward")
    verdict = null_verdict(Null.MISSING) if reward is None else {"verdict": reward}
    return _Rollout(case, [] if error else [verdict], error)


def _of_episode(record: Record) -> Iterator[_Rollout]:
    traces = [record] if "nodes" in record.fields else record.children("traces", needed=True)
    if not traces:
        yield _Rollout({"item": None, "system": None}, [], _error(record))
    yield from map(_of_trace, traces)


def _of_trace(trace: Record) -> _Rollout:
    task = trace.child("task")
    data, path = task.unwrapped("data"), _last_branch(trace)
    first_turn = next((index for index, node in enumerate(path) if node.raw("sampled")), len(path))
    messages = [node.child("message").fields for node in path]
    models = (call.text("model") for call in trace.children("calls"))
    case = passed_through(trace.child("metrics").fields) | {
        ROW: trace.row,
        "item": task.text("key", "hash") or data.text("id", "idx") or text_hash(cell_text(data.fields) or ""),
        "system": trace.child("agent").child("config").text("model") or next(filter(None, models), None),
        "prompt": cell_text(messages[:first_turn] or None) or data.text("prompt"),
        "response": cell_text(messages[first_turn:] or None),
        "reference": data.text("answer"),
    }
    error, rewards = _error(trace), trace.child("rewards")
    reached_scoring = trace.child("timing").child("scoring").number("start")
    if error and not reached_scoring and not any(value is not None for value in rewards.fields.values()):
        return _Rollout(case, [], error)
    replies = defaultdict(list)
    for call in trace.child("info").children("judge_calls"):
        replies[call.text("name")].append(call.child("response").child("message").text("content") or "")
    rows = []
    for name in rewards.fields or [_JUDGE]:
        has_weight = isinstance(rewards.raw(name), dict)
        score = rewards.child(name).number("score") if has_weight else rewards.number(name)
        weight = rewards.child(name).number("weight") if has_weight else None
        verdict = (
            null_verdict(Null.FAILED if error else Null.MISSING, error)
            if score is None
            else {"verdict": score}
        )
        about = {"criterion": name, "weight": 1 if weight is None else weight}
        rows.append(verdict | about | {"rationale": "\n\n".join(replies[name])})
    return _Rollout(case, rows, error)


def _last_branch(trace: Record) -> list[Record]:
    """The messages form a tree, in which each node comes after its parent."""
    nodes, path = trace.children("nodes"), []
    index: object = len(nodes) - 1 if nodes else None
    before = len(nodes)
    while index is not None:
        if not isinstance(index, int) or not 0 <= index < before:
            raise trace.error(f'a "parent" in "{trace.inside}nodes" is not an earlier node')
        path.append(nodes[index])
        before, index = index, nodes[index].raw("parent")
    return path[::-1]


READER = Reader("verifiers", _detects, _read, is_table=True)
