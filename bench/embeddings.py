"""Sentence embeddings of a table of texts, by the public model all-MiniLM-L6-v2."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

MODEL = "Xenova/all-MiniLM-L6-v2"
TEXTS_PER_RUN = 64


def embed(texts: list[str]) -> NDArray[Any]:
    """The mean of each text's token vectors, scaled to length 1."""
    # Only the first run needs these, and the network.
    import huggingface_hub
    import onnxruntime
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(
        huggingface_hub.hf_hub_download(MODEL, "tokenizer.json")
    )
    tokenizer.enable_padding()
    session = onnxruntime.InferenceSession(
        huggingface_hub.hf_hub_download(MODEL, "onnx/model.onnx")
    )
    by_length = np.argsort([len(text) for text in texts])  # so that a run has little padding
    sums = []
    for start in range(0, len(texts), TEXTS_PER_RUN):
        run = tokenizer.encode_batch([texts[i] for i in by_length[start : start + TEXTS_PER_RUN]])
        ids, mask = np.array([[each.ids, each.attention_mask] for each in run]).swapaxes(0, 1)
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * mask}
        sums.append(np.einsum("ijk,ij->ik", session.run(None, feed)[0], mask))
    rows = np.concatenate(sums)[by_length.argsort()]
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def embed_once(texts: list[str], name: str) -> NDArray[Any]:
    """Embedding takes minutes, so the result is kept in the temporary folder under this name."""
    cache = Path(tempfile.gettempdir()) / f"{name}.minilm.npy"
    if not cache.is_file():
        np.save(cache, embed(texts))
    return np.load(cache)
