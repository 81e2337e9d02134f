"""examples/sentence_embeddings.py against the transformers library, on the published weights."""

import runpy
import sys
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "sentence_embeddings.py")
MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def test_the_embeddings_match_the_reference(tmp_path, monkeypatch):
    sentences = ["A cat.", "A dog.", "An owl.", "Naïve café, 東京 🙂", "It is far too long. " * 60]
    (tmp_path / "in.txt").write_text("\r\n\r\n".join(sentences), "utf-8-sig")
    arguments = ["--file", str(tmp_path / "in.txt"), "--output", str(tmp_path / "out.npy"), ""]
    monkeypatch.setattr(sys, "argv", [EXAMPLE, *arguments])
    runpy.run_path(EXAMPLE, run_name="__main__")

    tokens = AutoTokenizer.from_pretrained(MODEL)(
        ["", *sentences], padding=True, truncation=True, max_length=256, return_tensors="pt"
    )
    with torch.inference_mode():
        x = AutoModel.from_pretrained(MODEL)(**tokens).last_hidden_state
    expected = torch.nn.functional.normalize((x * tokens["attention_mask"][..., None]).sum(1))
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected.numpy(), rtol=0, atol=1e-5)
