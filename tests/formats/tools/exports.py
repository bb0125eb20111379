"""Rows in the shapes that Langfuse, Phoenix and verifiers export, written for these tests."""


def langfuse_score(name, trace, value, kind="NUMERIC", source="EVAL", **more):
    about = {"id": name, "traceId": trace, "observationId": None, "name": "helpful", "source": source}
    return about | {"dataType": kind, "value": value, "stringValue": None, "comment": "It helps."} | more


def langfuse_trace(name, **more):
    about = {"id": name, "timestamp": "2026-03-01T10:00:00.000Z", "bookmarked": False, "tags": ["shop"]}
    return about | {"input": f"Question {name}?", "output": f"Answer {name}."} | more


def phoenix_row(output, label, name="faithfulness", direction="maximize", **more):
    """A row of what `evaluate_dataframe` returns. With no `label`, the evaluator failed."""
    score = {"name": name, "score": float(label in ("faithful", "toxic")), "label": label, "kind": "llm"}
    score |= {"explanation": "So it is.", "metadata": {"model": "small"}, "direction": direction}
    raised = [] if label else ["RateLimitError('slow down')"]
    details = {"status": "COMPLETED" if label else "FAILED", "exceptions": raised, "execution_seconds": 0.4}
    row = {"input": "Capital?", "output": output, "context": "Paris is the capital."}
    return row | {f"{name}_execution_details": details, f"{name}_score": label and score} | more


def phoenix_annotation(kind, label, score):
    return {"name": "correctness", "annotator_kind": kind, "label": label, "score": score, "error": None}


def phoenix_run(example, *annotations, error=None):
    return {
        "example_id": example,
        "repetition_number": 1,
        "input": {"question": f"Question {example}?"},
        "reference_output": {},
        "output": None if error else "An answer.",
        "error": error,
        "latency_ms": 310.5,
        "annotations": list(annotations),
    }


def verifiers_result(example, reward, **more):
    metrics = {"judge_reward": float(reward >= 1), "num_turns": 1.0}
    return {
        "example_id": example,
        "prompt": [{"role": "user", "content": f"Add {example} and 2."}],
        "completion": [{"role": "assistant", "content": "Four."}],
        "answer": "4",
        "reward": reward,
        "error": None,
        "is_completed": True,
        "is_truncated": False,
        "metrics": metrics,
        **metrics,
    } | more


def verifiers_episode(key, rewards, **more):
    task = {"type": "Sums", "key": key, "data": {"idx": 0, "prompt": "Add 2 and 2.", "answer": "4"}}
    trace = {
        "task": task,
        "agent": {"config": {"model": "abacus"}},
        "nodes": [
            {"message": {"role": "user", "content": "Add 2 and 2."}, "sampled": False},
            {"parent": 0, "message": {"role": "assistant", "content": "A dead end."}, "sampled": True},
            {"parent": 0, "message": {"role": "assistant", "content": "Four."}, "sampled": True},
        ],
        "rewards": rewards,
        "metrics": {"length": 5.0},
        "info": {"judge_calls": [{"name": "judge", "response": {"message": {"content": "It is right."}}}]},
        "errors": [],
        "timing": {"scoring": {"start": 0.0}},
    }
    return {"env": {"id": "sums"}, "task": task, "traces": [trace | more]}
