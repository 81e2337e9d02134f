"""Trains an LSTM to predict the next character in the lines of a text file, and samples from it.

The lines are never padded. Needs rich, which is in the `examples` extra.
"""

import argparse
import ast
import codecs
import math
import sys
import sysconfig
import time
from collections import Counter
from pathlib import Path

from rich.progress import MofNCompleteColumn, Progress

import jiffy as jf
from jiffy import nn, optim

EMBEDDING = 32
BATCH = 32  # lines
LEARNING_RATE = 1e-2  # at the start; it falls to zero
LONGEST = 200  # characters; a longer line is cut in pieces
MOST_CHARACTERS = 2_000  # Rarer ones count as unknown.
MOST_HELD_OUT = 1_000  # lines
BOUNDARY, UNKNOWN = 0, 1  # The first stands before and after each line.

# UTF-32's marks start as UTF-16's do, so they come first.
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def read_text(path: Path, encoding: str | None) -> str:
    data = path.read_bytes()
    marked = (name for mark, name in BYTE_ORDER_MARKS.items() if data.startswith(mark))
    encoding = encoding or next(marked, "utf-8")
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
        if "\0" not in text:  # Binary data has them, and so has UTF-16 when it is read as UTF-8.
            return text
    except UnicodeError:
        pass
    raise ValueError(f"{path} is not {encoding} text. Give its --encoding, such as cp1252")


def standard_docstrings() -> str:
    """Those of the standard library's top-level modules, and of their classes and functions."""
    docstrings = []
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        nodes = [ast.parse(path.read_bytes())]
        for node in nodes:
            docstrings.append(ast.get_docstring(node) or "")
            nodes += [x for x in node.body if isinstance(x, ast.ClassDef | ast.FunctionDef)]
    return "\n".join(docstrings)


def split_lines(text: str, rng: jf.random.Generator) -> tuple[list[str], list[str]]:
    """Lines to train on, and a tenth to hold out. Repeats are dropped, so none is in both."""
    stripped = [line.strip() for line in text.splitlines()]
    pieces = (line[i : i + LONGEST] for line in stripped for i in range(0, len(line), LONGEST))
    lines = list(dict.fromkeys(pieces))
    if len(lines) < 2:
        raise ValueError("the text needs at least two different lines, to hold one out")
    lines = [lines[i] for i in rng.permutation(len(lines)).tolist()]
    count = min(max(len(lines) // 10, 1), MOST_HELD_OUT)
    return lines[count:], lines[:count]


def encode(lines: list[str], alphabet: list[str]) -> jf.Ragged:
    ids = {character: i for i, character in enumerate(alphabet) if i > UNKNOWN}
    return jf.Ragged.from_list(
        [[BOUNDARY, *(ids.get(x, UNKNOWN) for x in line), BOUNDARY] for line in lines]
    )


class LanguageModel(nn.Module):
    def __init__(self, characters: int, hidden: int) -> None:
        self.embedding = nn.Embedding(characters, EMBEDDING)
        self.lstm = nn.LSTM(EMBEDDING, hidden)
        self.head = nn.Linear(hidden, characters)

    def forward(self, ids: jf.Array | jf.Ragged, state: tuple | None = None) -> tuple:
        """The logits of the character that follows each of `ids`, and the state after the last."""
        h, state = self.lstm(self.embedding(ids), state)
        return self.head(h), state


def loss_of(model: LanguageModel, lines: jf.Ragged, reduction: str = "mean") -> jf.Array:
    logits, _ = model(lines[:, :-1])
    return nn.cross_entropy(logits.values, lines[:, 1:].values, reduction=reduction)


def train(model: LanguageModel, lines: jf.Ragged, steps: int, rng: jf.random.Generator) -> int:
    """Returns the number of characters that it trained on."""
    opt = optim.AdamW(model, lr=LEARNING_RATE)
    loss_and_grads = jf.value_and_grad(loss_of)
    characters = 0
    with Progress(*Progress.get_default_columns()[:2], MofNCompleteColumn()) as progress:
        bar = progress.add_task("training", total=steps)
        for step in range(steps):
            batch = lines[rng.integers(len(lines), size=BATCH)]
            loss, grads = loss_and_grads(model, batch)
            opt.lr = LEARNING_RATE * (1 - step / steps)
            opt.step(optim.clip_grad_norm(grads, 1.0)[0])
            characters += batch.size - BATCH
            progress.update(bar, advance=1, description=f"loss {loss.item():.3f}")
    return characters


def held_out_loss(model: LanguageModel, lines: jf.Ragged) -> float:
    batches = (lines[i : i + BATCH] for i in range(0, len(lines), BATCH))
    return sum(loss_of(model, x, "sum").item() for x in batches) / (lines.size - len(lines))


def sample(model: LanguageModel, alphabet: list[str], rng: jf.random.Generator) -> str:
    line, last, state = "", BOUNDARY, None
    while len(line) < LONGEST:
        logits, state = model(jf.array([last]), state)
        last = int(rng.choice(len(alphabet), p=jf.softmax(logits[0] / 0.7)))  # a little cautious
        if last == BOUNDARY:
            break
        line += alphabet[last]
    return line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="default: Python's own docstrings")
    parser.add_argument("--encoding", help="default: what a byte order mark says, or else UTF-8")
    parser.add_argument("--steps", type=int, default=1_000, help="default: %(default)s")
    parser.add_argument("--hidden", type=int, default=192, help="default: %(default)s")
    parser.add_argument("--samples", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    args = parser.parse_args()
    if not 0 <= args.seed < 2**63 or min(args.steps, args.hidden) < 1:
        parser.error("--seed must be from 0 to 2**63 - 1, and --steps and --hidden at least 1")

    jf.random.seed(args.seed)
    rng = jf.random.default_rng(args.seed + 1)
    try:
        text = read_text(args.file, args.encoding) if args.file else standard_docstrings()
        seen, unseen = split_lines(text, rng)
    except (OSError, LookupError, ValueError) as error:
        parser.error(str(error))
    common = Counter("".join(seen)).most_common(MOST_CHARACTERS)
    alphabet = ["\n", "\ufffd", *(character for character, _ in common)]
    print(f"{len(seen)} lines to train on, {len(unseen)} held out, {len(common)} characters")

    model = LanguageModel(len(alphabet), args.hidden)
    lines, held_out = encode(seen, alphabet), encode(unseen, alphabet)
    before, start = held_out_loss(model, held_out), time.perf_counter()
    characters = train(model, lines, args.steps, rng)
    speed = characters / (time.perf_counter() - start)

    sys.stdout.reconfigure(errors="replace")  # The terminal may lack some of the text's characters.
    for _ in range(args.samples):
        print(" ", sample(model, alphabet, rng))
    loss = held_out_loss(model, held_out)
    print(
        f"Held-out loss {loss:.3f} ({loss / math.log(2):.2f} bits per character), "
        f"from {before:.3f}, at {speed:,.0f} characters a second"
    )


if __name__ == "__main__":
    main()
