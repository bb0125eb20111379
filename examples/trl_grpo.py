"""A few steps of GRPO on a CPU, with a Grader as the reward and a rubric for each row.

    pip install trl
    python trl_grpo.py [--model FOLDER] [--judge judge.toml]
    voirdire audit rollouts.jsonl

Without --judge, a function stands in for the judge, so that no key is needed.
"""

import argparse

from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

import voirdire


def mentions(case: voirdire.Case) -> bool:
    return case.criterion.split('"')[1] in case.response.lower()


def row(question: str, word: str) -> dict:
    rubric = [{"criterion": f'Says "{word}".'}, {"criterion": 'Says "the".', "weight": -0.5}]
    return {"prompt": [{"role": "user", "content": question}], "rubric": rubric}


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--judge", default=mentions)
    arguments = parser.parse_args()

    dataset = Dataset.from_list([row("Name a colour.", "blue"), row("Name a pet.", "dog")])
    config = GRPOConfig(
        output_dir="grpo",
        max_steps=4,
        per_device_train_batch_size=4,
        num_generations=4,
        max_completion_length=16,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
    )
    with voirdire.Grader(arguments.judge) as grader:
        reward = grader.areward_function(log="rollouts.jsonl")
        GRPOTrainer(arguments.model, reward_funcs=reward, args=config, train_dataset=dataset).train()
        print(f"{grader.usage.calls} calls; {reward.failures} of {reward.rollouts} rollouts got no score.")
