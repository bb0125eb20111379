"""A Grader as verl's reward: set reward.custom_reward_function.path to this file.

verl passes no prompt, so the dataset's extra_info must hold it. It has no way to skip a rollout either, so
one with no score raises. Its rate_limited reward manager turns an error into 0: use naive or dapo.
"""

import voirdire

grader = voirdire.Grader("judge.toml", rubric=["Gives a date.", {"criterion": "Is rude.", "weight": -2}])


def compute_score(data_source, solution_str, ground_truth, extra_info, **_):
    grade = grader.grade(
        solution_str, prompt=extra_info["question"], reference=ground_truth, rubric=extra_info.get("rubric")
    )
    return grade.require_score()
