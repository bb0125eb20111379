"""Matching the criteria of two rubrics: by TF-IDF, by sentence embeddings or by a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import safe_sparse_dot

from voirdire.commands.rubric import replies, words
from voirdire.commands.rubric.one_to_one import bit_rows, most_pairs
from voirdire.commands.rubric.replies import DATA_RULE, Ask, fenced, numbered, writer_prompt
from voirdire.errors import InputError
from voirdire.spelling import option
from voirdire.stats.estimate import Bools, Floats
from voirdire.table.rubric import Criterion, Rubric

# Just above the cosine of two short criteria that share one of their two content words.
LEXICAL_THRESHOLD = 0.4
# The best F1 on the tuning half of benchmarks/rubric_paraphrases.tsv.
MINILM_THRESHOLD = 0.5
# For any other model, the value of Hong et al. (arXiv 2607.12835).
EMBEDDING_THRESHOLD = 0.7

_PAIRS_AT_ONCE = 500_000
_MODEL_BLOCK = 40
_REQUEST = (
    'Reply with JSON only, in the form {"matches": [{"first": NUMBER, "second": NUMBER}]}, with one '
    "entry for each matching pair, or an empty list if there is none."
)
_RULES = (
    "You compare two lists of grading criteria. Two criteria match if a response that meets one would nearly "
    "always meet the other, or if one is a part of the other. Sharing a topic is not enough, and a different "
    f"value or the opposite demand is no match. A criterion may match several, or none. {DATA_RULE}"
)


@dataclass(frozen=True)
class ItemCriteria:
    """One item's criteria in each rubric."""

    item: str | None
    generated: Sequence[Criterion]
    reference: Sequence[Criterion]


@dataclass(frozen=True)
class Matching:
    """The result of matching one item's criteria, many to many.

    For each criterion, `*_nearest` is the index of the closest one in the other rubric and `*_score` their
    similarity. A criterion is matched when its score reaches `threshold`.
    """

    pairing: ItemCriteria
    threshold: float
    generated_score: Floats
    generated_nearest: NDArray[np.intp]
    reference_score: Floats
    reference_nearest: NDArray[np.intp]
    one_to_one: int  # the most pairs that can be made with no criterion used twice

    @classmethod
    def of(cls, pairing: ItemCriteria, similarity: Floats | Bools, threshold: float) -> "Matching":
        """Build a matching from a generated × reference matrix of similarities."""
        return cls.in_blocks(pairing, lambda rows: np.asarray(similarity[rows], np.float64), threshold)

    @classmethod
    def in_blocks(
        cls, pairing: ItemCriteria, similarities: Callable[[slice], Floats], threshold: float
    ) -> "Matching":
        """Build a matching from a function that gives some rows of that matrix, which is never held whole."""
        ids: dict[str, int] = {}
        ours, theirs = (
            np.array([ids.setdefault(words.normalized(criterion.text), len(ids)) for criterion in side])
            for side in (pairing.generated, pairing.reference)
        )
        # A criterion that both rubrics have word for word is that criterion. Were it also to stand for its
        # neighbours, a rubric of near-identical lines could lose half of them and keep its recall.
        ours_shared, theirs_shared = np.isin(ours, theirs), np.isin(theirs, ours)
        our_score, our_nearest = np.zeros(len(ours)), np.zeros(len(ours), np.intp)
        their_score, their_nearest = np.full(len(theirs), -np.inf), np.zeros(len(theirs), np.intp)
        matches: list[int] = []
        for rows in _blocks(pairing.generated, max(1, _PAIRS_AT_ONCE // len(theirs))):
            shared = ours_shared[rows, None] | theirs_shared
            block = np.where(shared, ours[rows, None] == theirs, similarities(rows).round(6))
            our_score[rows], our_nearest[rows] = block.max(axis=1), block.argmax(axis=1)
            nearer = block.max(axis=0) > their_score
            their_score[nearer] = block[:, nearer].max(axis=0)
            their_nearest[nearer] = rows.start + block[:, nearer].argmax(axis=0)
            matches += bit_rows(block >= threshold)
        paired = most_pairs(matches)
        return cls(pairing, threshold, our_score, our_nearest, their_score, their_nearest, paired)


def common_items(generated: Rubric, reference: Rubric) -> list[ItemCriteria]:
    """Return the items that have criteria in both rubrics. Shared criteria count in every item."""
    items: list[str | None] = [*dict.fromkeys([*reference.items, *generated.items])] or [None]
    pairings = (ItemCriteria(item, generated.for_item(item), reference.for_item(item)) for item in items)
    return [pairing for pairing in pairings if pairing.generated and pairing.reference]


def texts_of(pairings: Sequence[ItemCriteria]) -> list[str]:
    return sorted({line.text for pairing in pairings for line in (*pairing.generated, *pairing.reference)})


def lexical_vectors(texts: Sequence[str]) -> Any:
    """Sparse TF-IDF rows. A text with no content words has itself as its one term."""
    return TfidfVectorizer(
        analyzer=lambda text: words.terms(text) or (text,), sublinear_tf=True
    ).fit_transform(texts)


def match_vectors(
    pairings: Sequence[ItemCriteria], texts: Sequence[str], vectors: Any, threshold: float
) -> list[Matching]:
    """Match by cosine. `vectors` has a row for each of `texts`."""
    unit, row = normalize(vectors), {text: index for index, text in enumerate(texts)}
    found = []
    for pairing in pairings:
        ours, theirs = (
            unit[[row[line.text] for line in side]] for side in (pairing.generated, pairing.reference)
        )
        columns = theirs.T.tocsr() if sparse.issparse(theirs) else theirs.T
        found.append(Matching.in_blocks(pairing, partial(_cosines, ours, columns), threshold))
    return found


def _cosines(ours: Any, columns: Any, rows: slice) -> Floats:
    return np.asarray(safe_sparse_dot(ours[rows], columns, dense_output=True))


def match_by_model(pairings: Sequence[ItemCriteria], ask: Ask) -> list[Matching | None]:
    """Ask a model for the matches. An item with an unusable reply gets None, not an empty matching."""
    matrices = [np.zeros((len(pairing.generated), len(pairing.reference)), bool) for pairing in pairings]
    blocks, prompts = [], []
    for index, pairing in enumerate(pairings):
        for rows, columns in product(_blocks(pairing.generated), _blocks(pairing.reference)):
            blocks.append((index, matrices[index][rows, columns]))
            ours, theirs = numbered(pairing.generated[rows]), numbered(pairing.reference[columns])
            prompts.append(writer_prompt(_RULES, fenced("first", ours), fenced("second", theirs), _REQUEST))
    failed = {
        index
        for (index, block), answer in zip(blocks, ask(prompts), strict=True)
        if answer.error or not _parse_matches(block, answer.text or "")
    }
    return [
        None if index in failed else Matching.of(pairing, matrices[index], 0.5)
        for index, pairing in enumerate(pairings)
    ]


def _blocks(criteria: Sequence[Criterion], size: int = _MODEL_BLOCK) -> list[slice]:
    return [slice(start, start + size) for start in range(0, len(criteria), size)]


def _parse_matches(matrix: Bools, reply: str) -> bool:
    """Set the reply's pairs to 1 in `matrix`, and return whether the reply was usable."""
    pairs = replies.last_list(reply, "matches")
    for pair in pairs or ():
        both = [pair.get("first"), pair.get("second")] if isinstance(pair, dict) else pair
        if not isinstance(both, list) or len(both) != 2:
            return False
        first, second = map(replies.whole_number, both, (1, 1), matrix.shape)
        if first is None or second is None:
            return False
        matrix[first - 1, second - 1] = 1
    return pairs is not None


MINILM = "all-MiniLM-L6-v2"
_REPOSITORY = f"Xenova/{MINILM}"
_MOST_TOKENS = 256
_BATCH = 32


def _is_minilm(spec: str) -> bool:
    return spec.lower() in (name.lower() for name in (MINILM, _REPOSITORY, f"sentence-transformers/{MINILM}"))


def is_local(spec: str) -> bool:
    """Whether `spec` names MiniLM or a folder, as opposed to a model behind an endpoint."""
    return _is_minilm(spec) or Path(spec).is_dir() or spec.startswith((".", "/"))


def _tokenizer(vocabulary: Path) -> Callable[[list[str]], Any]:
    """Return a function that encodes a batch, padded and truncated."""
    library: Any = import_module("tokenizers")
    tokenizer = library.Tokenizer.from_file(str(vocabulary))
    # Version 1 changed these calls, and transformers, and so TRL, still needs an earlier one.
    if hasattr(tokenizer, "compile"):
        settings = {"padding": library.Padding(), "truncation": library.Truncation(_MOST_TOKENS)}
        return partial(tokenizer.compile().encode_batch, **settings)
    tokenizer.enable_padding()
    tokenizer.enable_truncation(_MOST_TOKENS)
    return partial(tokenizer.encode_batch)


def encode(spec: str, texts: Sequence[str]) -> Floats:
    """Embed each text with a local ONNX model, as the mean of its tokens' vectors."""
    if not all(find_spec(module) for module in ("onnxruntime", "tokenizers", "huggingface_hub")):
        raise InputError(
            f'{option("embeddings", spec)} runs on this machine and needs the "embeddings" extra. In '
            'voirdire\'s folder, run pip install ".[embeddings]". Or name an endpoint, as in '
            f"{option('embeddings', 'ollama/MODEL')}."
        )
    model, vocabulary = (
        _download_minilm() if _is_minilm(spec) and not Path(spec).is_dir() else _model_files(Path(spec))
    )
    import onnxruntime

    try:
        session = onnxruntime.InferenceSession(str(model), providers=["CPUExecutionProvider"])
        tokenize = _tokenizer(vocabulary)
        # Texts of like length share a batch, so that little of it is padding.
        order = np.argsort([len(text) for text in texts], kind="stable")
        rows = []
        for start in range(0, len(order), _BATCH):
            batch = [texts[index] for index in order[start : start + _BATCH]]
            tokens = tokenize(batch)
            ids = np.array([each.ids for each in tokens], dtype=np.int64)
            mask = np.array([each.attention_mask for each in tokens], dtype=np.int64)
            given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            hidden = session.run(None, {each.name: given[each.name] for each in session.get_inputs()})[0]
            rows.append(np.einsum("btd,bt->bd", hidden, mask) / mask.sum(axis=1, keepdims=True))
    except Exception as error:  # neither library's errors have a narrower base
        raise InputError(
            f"{model}: cannot be run as a sentence encoder ({str(error).splitlines()[0][:200]}). "
            f"Use an ONNX export of a model such as {MINILM}, with its tokenizer.json."
        ) from error
    return np.concatenate(rows)[np.argsort(order)]


def _download_minilm() -> tuple[Path, Path]:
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
            "onnx/model.onnx and tokenizer.json in a folder, and give that with "
            f"{option('embeddings', 'FOLDER')}."
        ) from error


def _model_files(folder: Path) -> tuple[Path, Path]:
    models = [path for path in (folder / "model.onnx", folder / "onnx" / "model.onnx") if path.is_file()]
    if not models or not (folder / "tokenizer.json").is_file():
        raise InputError(
            f"{option('embeddings', str(folder))}: not a folder with model.onnx and tokenizer.json. "
            "Check the path."
        )
    return models[0], folder / "tokenizer.json"
