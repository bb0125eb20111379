"""Which models are of one family, going by their names."""

import re

_FAMILIES = {
    "GPT": r"(?<![a-z])(chat)?gpt(?![-_ ]?(pilot|neo|j\b|4all|researcher|engineer))|^o[1-9]\b|davinci",
    "Claude": r"claude|\b(sonnet|haiku|opus)\b",
    "Gemini": r"gemini|gemma|\bpalm",
    "Llama": r"(?<![a-z])(code)?llama",
    "Mistral": r"mi[sx]tral|codestral|ministral|magistral",
    "DeepSeek": r"deepseek",
    "Qwen": r"qwen|\bqwq",
    "Grok": r"\bgrok",
    "Command": r"\bcommand-",
    "Phi": r"\bphi-?\d",
    "Nova": r"\bnova-",
    "Kimi": r"\bkimi",
    "GLM": r"glm-?\d",
}


def family(name: str) -> str:
    """A well-known family's name; for any other model, its own name without its provider."""
    model = name.rsplit("/", 1)[-1].strip().lower()
    return next((known for known, pattern in _FAMILIES.items() if re.search(pattern, model)), model)


def is_known(family: str) -> bool:
    """Whether that result of `family` is a well-known one."""
    return family in _FAMILIES
