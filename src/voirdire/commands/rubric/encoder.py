"""Sentence embeddings from a small ONNX model that runs on this machine."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from voirdire.errors import InputError
from voirdire.stats.estimate import Floats

MINILM = "all-MiniLM-L6-v2"
_REPOSITORY = f"Xenova/{MINILM}"
_MOST_TOKENS = 256
_BATCH = 32


def is_minilm(spec: str) -> bool:
    return spec.lower() in (name.lower() for name in (MINILM, _REPOSITORY, f"sentence-transformers/{MINILM}"))


def is_local(spec: str) -> bool:
    """Whether `spec` names MiniLM or a folder, as opposed to a model behind an endpoint."""
    return is_minilm(spec) or Path(spec).is_dir() or spec.startswith((".", "/"))


def encode(spec: str, texts: Sequence[str]) -> Floats:
    """A row for each text: the mean of its tokens' vectors."""
    if not all(find_spec(module) for module in ("onnxruntime", "tokenizers", "huggingface_hub")):
        raise InputError(
            f'--embeddings {spec} runs on this machine and needs the "embeddings" extra. In voirdire\'s '
            'folder, run pip install ".[embeddings]". Or name an endpoint, as in --embeddings ollama/MODEL.'
        )
    import onnxruntime
    from tokenizers import Padding, Tokenizer, Truncation

    model, vocabulary = (
        _downloaded() if is_minilm(spec) and not Path(spec).is_dir() else _in_folder(Path(spec))
    )
    try:
        session = onnxruntime.InferenceSession(str(model), providers=["CPUExecutionProvider"])
        tokenizer = Tokenizer.from_file(str(vocabulary)).compile()
        # Texts of like length share a batch, so that little of it is padding.
        order = np.argsort([len(text) for text in texts], kind="stable")
        rows = []
        for start in range(0, len(order), _BATCH):
            batch = [texts[at] for at in order[start : start + _BATCH]]
            tokens = tokenizer.encode_batch(batch, padding=Padding(), truncation=Truncation(_MOST_TOKENS))
            ids = np.array([each.ids for each in tokens], dtype=np.int64)
            mask = np.array([each.attention_mask for each in tokens], dtype=np.int64)
            given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            hidden = session.run(None, {wanted.name: given[wanted.name] for wanted in session.get_inputs()})[
                0
            ]
            rows.append(np.einsum("btd,bt->bd", hidden, mask) / mask.sum(axis=1, keepdims=True))
    except Exception as error:  # neither library's errors have a narrower base
        raise InputError(
            f"{model}: cannot be run as a sentence encoder ({str(error).splitlines()[0][:200]}). "
            f"Use an ONNX export of a model such as {MINILM}, with its tokenizer.json."
        ) from error
    return np.concatenate(rows)[np.argsort(order)]


def _downloaded() -> tuple[Path, Path]:
    from huggingface_hub import hf_hub_download

    def fetched(name: str) -> Path:
        try:
            return Path(hf_hub_download(_REPOSITORY, name, local_files_only=True))
        except OSError:
            return Path(hf_hub_download(_REPOSITORY, name))

    try:
        return fetched("onnx/model.onnx"), fetched("tokenizer.json")
    except Exception as error:  # the hub passes on its HTTP library's errors
        raise InputError(
            f"{_REPOSITORY} could not be downloaded from Hugging Face ({type(error).__name__}). Put its "
            "onnx/model.onnx and tokenizer.json in a folder, and give that with --embeddings FOLDER."
        ) from error


def _in_folder(folder: Path) -> tuple[Path, Path]:
    models = [path for path in (folder / "model.onnx", folder / "onnx" / "model.onnx") if path.is_file()]
    if not models or not (folder / "tokenizer.json").is_file():
        raise InputError(
            f"--embeddings {folder}: not a folder with model.onnx and tokenizer.json. Check the path."
        )
    return models[0], folder / "tokenizer.json"
