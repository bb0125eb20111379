"""A Grader as a promptfoo assertion.

    assert:
      - type: javascript
        transform: file://promptfoo_assertion.py
        value: output

The grading is the assertion's transform. promptfoo counts an exception there as an error, and one in a
python assertion as a failure with the score 0.
"""

import voirdire

grader = voirdire.Grader("judge.toml", rubric=["Gives a date.", {"criterion": "Is rude.", "weight": -2}])


def get_transform(output, context):
    grade = grader.grade(
        output, prompt=context["prompt"]["label"], reference=context["vars"].get("reference")
    )
    score = grade.require_score()
    return {"pass": score >= 0.5, "score": score, "reason": grade.explanation}
