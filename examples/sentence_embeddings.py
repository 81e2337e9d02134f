"""Embeds sentences with all-MiniLM-L6-v2, on unpadded text, and prints the closest pairs.

Needs the `embeddings` extra: huggingface_hub, tokenizers and rich. The first run downloads 90 MB.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from huggingface_hub import snapshot_download
from rich.progress import track
from tokenizers import Tokenizer

import jiffy as jf
from jiffy import nn

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FILES = ["config.json", "model.safetensors", "tokenizer.json"]
MAX_TOKENS = 256  # where the published model cuts a text
BATCH = 32
SENTENCES = [
    "The cat sat on the mat.",
    "A kitten is resting on a rug.",
    "Shares fell sharply after the bank raised its rates for the third time this year.",
    "Higher borrowing costs sent the stock market down.",
    "How do I reverse a list in Python?",
    "To turn a sequence back to front, slice it with a step of minus one.",
]

# A block's modules, and their names in the published file.
PUBLISHED_NAMES = {
    "self_attn.out_proj": "attention.output.dense",
    "norm1": "attention.output.LayerNorm",
    "linear1": "intermediate.dense",
    "linear2": "output.dense",
    "norm2": "output.LayerNorm",
}


class Encoder(nn.Module):
    """BERT, and the mean over each sentence's tokens, scaled to length 1."""

    def __init__(self, config: dict) -> None:
        size, eps = config["hidden_size"], config["layer_norm_eps"]
        self.words = nn.Embedding(config["vocab_size"], size)
        self.positions = nn.Embedding(config["max_position_embeddings"], size)
        self.segment = jf.zeros(size)
        self.norm = nn.LayerNorm(size, eps)
        self.blocks = [
            nn.TransformerEncoderLayer(
                size,
                config["num_attention_heads"],
                config["intermediate_size"],
                config["hidden_dropout_prob"],
                config["hidden_act"],
                eps,
            )
            for _ in range(config["num_hidden_layers"])
        ]

    def forward(self, ids: jf.Ragged) -> jf.Array:
        positions = jf.ones_like(ids).cumsum(axis=1) - 1
        x = self.norm(self.words(ids) + self.segment + self.positions(positions))
        for block in self.blocks:
            x = block(x)
        mean = x.mean(axis=1)
        return mean / jf.linalg.vector_norm(mean, axis=1, keepdims=True)


def load(folder: Path) -> tuple[Encoder, Tokenizer]:
    config = json.loads((folder / "config.json").read_text("utf-8"))
    if config.get("model_type") != "bert":
        raise ValueError(f"expected a model of type 'bert', got {config.get('model_type')!r}")
    weights = jf.load_safetensors(folder / "model.safetensors", mmap_mode="r")
    state = {
        "words.weight": weights["embeddings.word_embeddings.weight"],
        "positions.weight": weights["embeddings.position_embeddings.weight"],
        "segment": weights["embeddings.token_type_embeddings.weight"][0],
    }
    for kind in ("weight", "bias"):
        state[f"norm.{kind}"] = weights[f"embeddings.LayerNorm.{kind}"]
        for i in range(config["num_hidden_layers"]):
            layer = f"encoder.layer.{i}"
            for ours, theirs in PUBLISHED_NAMES.items():
                state[f"blocks.{i}.{ours}.{kind}"] = weights[f"{layer}.{theirs}.{kind}"]
            state[f"blocks.{i}.self_attn.in_proj_{kind}"] = jf.concat(
                [weights[f"{layer}.attention.self.{x}.{kind}"] for x in ("query", "key", "value")]
            )
    encoder = Encoder(config).eval()
    encoder.load_state_dict(state)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(min(MAX_TOKENS, config["max_position_embeddings"]))
    return encoder, tokenizer


def tokenize(tokenizer: Tokenizer, sentences: list[str]) -> jf.Ragged:
    return jf.Ragged.from_list([each.ids for each in tokenizer.encode_batch(sentences)])


def median_seconds(function: Callable[[], object]) -> float:
    """Of the calls in a quarter of a second, after the other library's threads have gone idle."""
    time.sleep(0.05)
    function()
    times: list[float] = []
    while sum(times) < 0.25:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def compare(folder: Path, encoder: Encoder, batches: dict[str, jf.Ragged]) -> bool:
    """Times both libraries from token ids to embeddings. Returns whether they agree to 1e-4."""
    import torch
    from transformers import AutoModel, logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    reference = AutoModel.from_pretrained(folder, add_pooling_layer=False).eval()
    most = jf.get_num_threads()
    thread_counts = sorted({most, *(2**i for i in range(most.bit_length()))})

    def compare_on(name: str, ids: jf.Ragged) -> bool:
        padded, mask = (torch.from_dlpack(x.to_padded()) for x in (ids, jf.ones_like(ids)))

        def pytorch() -> torch.Tensor:
            x = reference(input_ids=padded, attention_mask=mask).last_hidden_state
            mean = (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
            return torch.nn.functional.normalize(mean)

        error = abs(encoder(ids) - jf.asarray(pytorch())).max().item()
        ours, theirs = [], []
        for threads in track(thread_counts * 3, name, transient=True, auto_refresh=False):
            jf.set_num_threads(threads)
            torch.set_num_threads(threads)
            ours.append((median_seconds(lambda: encoder(ids)), threads))
            theirs.append((median_seconds(pytorch), threads))
        print(f"{name}: {ids.size} tokens, {padded.numel()} if padded; they differ by {error:.1e}")
        for library, (seconds, threads) in (("Jiffy", min(ours)), ("PyTorch", min(theirs))):
            print(f"  {library:8}{seconds * 1e3:8.2f} ms, best with {threads} thread(s)")
        print(f"  Jiffy is {min(theirs)[0] / min(ours)[0]:.2f} times as fast")
        return error <= 1e-4

    with torch.inference_mode():
        agreements = [compare_on(name, ids) for name, ids in batches.items()]
    return all(agreements)


def print_closest(sentences: list[str], embeddings: jf.Array) -> None:
    """For each of the first few sentences, the most similar other one."""
    for i, sentence in enumerate(sentences[:10]):
        similarity = embeddings @ embeddings[i]
        similarity[i] = -jf.inf
        other = int(similarity.argmax())
        print(f"{similarity[other].item():.2f}  {sentence}\n      {sentences[other]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", help="default: a few samples")
    parser.add_argument("--file", type=Path, help="UTF-8 text, with a sentence on each line")
    parser.add_argument("--output", type=Path, help="a .npy file for the embeddings")
    parser.add_argument("--model", default=MODEL, help="a name or a folder; default: %(default)s")
    parser.add_argument(
        "--compare",
        action="store_true",
        help="check and time against PyTorch; needs torch and transformers",
    )
    args = parser.parse_args()
    try:
        sentences = args.sentences
        if args.file:
            lines = args.file.read_text("utf-8-sig").split("\n")
            sentences += [line for line in lines if line.strip()]
            if not sentences:
                raise ValueError(f"{args.file} has no text")
    except (OSError, ValueError) as error:
        parser.error(f"--file: {error}")
    try:
        folder = Path(args.model)
        if not folder.is_dir():
            folder = Path(snapshot_download(args.model, allow_patterns=FILES))
        encoder, tokenizer = load(folder)
    except Exception as error:  # The hub's client and tokenizers raise types of their own.
        sys.exit(f"Cannot load {args.model}: {type(error).__name__}: {error}")

    if args.compare:
        mixed = [" ".join((SENTENCES * 2)[i % 6 :][: 1 + i % 5]) for i in range(BATCH)]
        texts = {
            "One sentence": (sentences or SENTENCES)[:1],
            "A batch": sentences[:BATCH] or mixed,
        }
        batches = {name: tokenize(tokenizer, each) for name, each in texts.items()}
        try:
            agree = compare(folder, encoder, batches)
        except ImportError as error:
            sys.exit(f"--compare needs `pip install torch transformers`: {error}")
        sys.exit(0 if agree else "The embeddings differ by more than 1e-4")

    sentences = sentences or SENTENCES
    starts = track(range(0, len(sentences), BATCH), "embedding")
    embeddings = jf.concat([encoder(tokenize(tokenizer, sentences[i : i + BATCH])) for i in starts])
    if args.output:
        try:
            jf.save(args.output, embeddings)
        except OSError as error:
            sys.exit(f"Cannot write {args.output}: {error}")
    if len(sentences) > 1:
        print_closest(sentences, embeddings)
    else:
        print(embeddings[0])


if __name__ == "__main__":
    main()
