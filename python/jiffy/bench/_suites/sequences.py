"""The loss and gradients of two models, on batches of sequences whose lengths differ.

The loss is the mean over the rows of the sum of the squared outputs.
"""

import importlib
import math
import time
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._adapters import Adapter, Function, Unsupported
from .._program import Program
from . import Case, Planned, Suite

_FEATURES, _HIDDEN = 32, 64
_ROWS, _BATCHES = 64, 8
_MOST_PADDED_PER_REAL = 32
_JAX_MULTIPLE = 32
_TRIALS = 5  # Of each of a library's modes.

# The lengths of one batch, as runs of (rows, length). These cases run the model called pool.
_SCALING = {
    "scaling: 1,000 rows of 20": [(1000, 20)],
    "scaling: a row of 10,000 and 1,000 of 10": [(500, 10), (1, 10_000), (500, 10)],
    "scaling: 10,000 rows of 20": [(10_000, 20)],
}

Mode = tuple[Function, list[Any]]
"""One way for a library to run a model: a step, which gives a batch's loss and gradients, all
finished; and the arguments of each step, which are made outside the timer."""


class Batch(NamedTuple):
    """NumPy arrays. No row is empty."""

    values: Any
    """The rows end to end."""
    lengths: Any
    starts: Any
    rows: Any
    """The row of each element."""
    can_be_padded: bool

    def padded(self, fill: float = 0, multiple: int = 1) -> tuple[Any, Any]:
        """The dense batch, and a mask of its real elements."""
        room = -(-self.lengths.max() // multiple) * multiple
        is_real = np.arange(room) < self.lengths[:, None]
        padded = np.full((*is_real.shape, self.values.shape[1]), fill, self.values.dtype)
        padded[is_real] = self.values
        return padded, is_real


def batches_of(inputs: dict[str, Any]) -> list[Batch]:
    batches = []
    for number, lengths in enumerate(inputs["lengths"]):
        values = np.resize(np.roll(inputs["values"], number), (lengths.sum(), _FEATURES))
        starts, rows = lengths.cumsum() - lengths, np.arange(len(lengths)).repeat(lengths)
        is_even = lengths.max() <= _MOST_PADDED_PER_REAL * lengths.mean()
        batches.append(Batch(values, lengths, starts, rows, is_even))
    return batches


def _reference_rnn(batch: Batch, w: Any, u: Any) -> list[Any]:
    """The loss, and then its gradients."""
    x, is_real = batch.padded()
    states = [np.zeros((len(x), len(u)))]
    for step in range(x.shape[1]):
        following = np.tanh(x[:, step] @ w + states[-1] @ u)
        states.append(np.where(is_real[:, step, None], following, states[-1]))

    by_w, by_u, by_state = np.zeros_like(w), np.zeros_like(u), 2 * states[-1] / len(x)
    for step in reversed(range(x.shape[1])):
        going = is_real[:, step, None]
        by_sum = going * by_state * (1 - states[step + 1] ** 2)
        by_w += x[:, step].T @ by_sum
        by_u += states[step].T @ by_sum
        by_state = np.where(going, by_sum @ u.T, by_state)
    return [np.asarray((states[-1] ** 2).sum() / len(x)), by_w, by_u]


def _reference_pool(batch: Batch, w: Any, u: Any, v: Any) -> list[Any]:
    starts, rows = batch.starts, batch.rows
    h = np.tanh(batch.values @ w)
    shares = np.exp(h @ v)  # tanh bounds the scores, so this cannot overflow.
    shares /= np.add.reduceat(shares, starts)[rows]
    pooled = np.add.reduceat(shares[:, None] * h, starts)
    out = np.tanh(pooled @ u)

    by_sum = 2 * out / len(out) * (1 - out**2)
    by_pooled = (by_sum @ u.T)[rows]
    by_shares = np.einsum("ij,ij->i", by_pooled, h)
    by_scores = shares * (by_shares - np.add.reduceat(shares * by_shares, starts)[rows])
    by_h = shares[:, None] * by_pooled + by_scores[:, None] * v
    by_w = batch.values.T @ (by_h * (1 - h**2))
    return [np.asarray((out**2).sum() / len(out)), by_w, pooled.T @ by_sum, by_scores @ h]


def _jiffy_modes(jf: Any, case: str, weights: list[Any], batches: list[Batch]) -> list[Mode]:
    """Each model is written for one sequence, and `vmap` makes the batch."""

    def rnn(x: Any, weights: list[Any]) -> Any:
        w, u = weights
        return jf.scan(lambda h, t: (jf.tanh(t + h @ u), None), jf.zeros(len(u)), x @ w)[0]

    def pool(x: Any, weights: list[Any]) -> Any:
        w, u, v = weights
        h = jf.tanh(x @ w)
        return jf.tanh(jf.softmax(h @ v) @ h @ u)

    def loss(weights: list[Any], *batch: Any) -> Any:
        out = batched(*batch, weights)
        return jf.square(out).sum() / len(out)

    if case in _SCALING:  # One cannot be padded, and they are to be compared with each other.
        batched = jf.vmap(pool, in_axes=(0, None))
        given = [[jf.Ragged.from_lengths(jf.array(x.values), x.lengths)] for x in batches]
    else:
        batched = jf.vmap(jf.mask(rnn if case == "rnn" else pool), in_axes=(0, 0, None))
        # With NaN in the padding, the check shows that it is never read.
        given = [[jf.array(x.padded(jf.nan)[0]), jf.array(x.lengths)] for x in batches]
    return [(jf.value_and_grad(loss), [(weights, *each) for each in given])]


def _jax_modes(jnp: Any, case: str, weights: list[Any], batches: list[Batch]) -> list[Mode]:
    """Jitted on padded batches. Few padded lengths occur, and each is compiled once."""
    jax = importlib.import_module("jax")

    def rnn(w: Any, u: Any, padded: Any, is_real: Any) -> Any:  # Time is the first axis.
        def step(h: Any, inputs: tuple[Any, Any]) -> tuple[Any, None]:
            t, going = inputs
            return jnp.where(going[:, None], jnp.tanh(t + h @ u), h), None

        return jax.lax.scan(step, jnp.zeros((padded.shape[1], len(u))), (padded @ w, is_real))[0]

    def pool(w: Any, u: Any, v: Any, padded: Any, is_real: Any) -> Any:
        h = jnp.tanh(padded @ w)
        shares = jax.nn.softmax(jnp.where(is_real, h @ v, -jnp.inf), axis=1)
        return jnp.tanh(jnp.einsum("rt,rth->rh", shares, h) @ u)

    def loss(weights: list[Any], *batch: Any) -> Any:
        out = rnn(*weights, *batch) if case == "rnn" else pool(*weights, *batch)
        return jnp.square(out).sum() / len(out)

    def step(padded: Any, is_real: Any) -> Any:
        results = jitted(weights, padded, is_real)
        results[0].block_until_ready()  # One computation makes them all.
        return results

    def arguments(batch: Batch) -> tuple[Any, ...]:
        # Rows of one length, in batches of one shape, need no padding.
        is_even = case in _SCALING and batch.lengths.min() == batch.lengths.max()
        pair = batch.padded(multiple=1 if is_even else _JAX_MULTIPLE)
        return tuple(jnp.array(x.swapaxes(0, 1) if case == "rnn" else x) for x in pair)

    jitted = jax.jit(jax.value_and_grad(loss))
    return [(step, [*map(arguments, batches)])]


def _torch_modes(torch: Any, case: str, weights: list[Any], batches: list[Batch]) -> list[Mode]:
    """Batched by hand, in each of the ways that PyTorch offers."""

    def step(model: Function, *batch: Any) -> Any:
        out = model(*weights, *batch)
        loss = out.square().sum() / len(out)
        return loss, torch.autograd.grad(loss, weights)

    def fused_step(packed: Any) -> Any:
        out = layer(packed)[1][0]
        loss = out.square().sum() / len(out)
        return loss, [each.T for each in torch.autograd.grad(loss, layer_weights)]

    def looped_rnn(w: Any, u: Any, values: Any, live: list[int], places: Any) -> Any:
        first, *others = (values @ w).split(live)
        h, finished = first.tanh(), []
        for t, going, before in zip(others, live[1:], live, strict=False):
            if going < before:
                h, ended = h.split([going, before - going])
                finished.append(ended)
            h = torch.addmm(t, h, u).tanh_()
        return torch.cat([h, *reversed(finished)]).index_select(0, places)

    def packed_pool(w: Any, u: Any, v: Any, values: Any, rows: Any, count: int, bags: Any) -> Any:
        h = (values @ w).tanh_()
        scores = h @ v
        largest = torch.full((count,), -math.inf).scatter_reduce_(0, rows, scores.detach(), "amax")
        powers = (scores - largest.index_select(0, rows)).exp_()
        totals = torch.zeros(count).index_add_(0, rows, powers).unsqueeze(1)
        if bags:
            sums = embedding_bag(bags[0], h, bags[1], mode="sum", per_sample_weights=powers)
        else:
            sums = torch.zeros(count, len(v)).index_add_(0, rows, powers.unsqueeze(1) * h)
        return (sums / totals @ u).tanh_()

    def padded_pool(w: Any, u: Any, v: Any, padded: Any, is_padding: Any) -> Any:
        h = (padded @ w).tanh_()
        shares = (h @ v).masked_fill(is_padding, -math.inf).softmax(1)
        return ((shares.unsqueeze(1) @ h).squeeze(1) @ u).tanh_()

    tensor, embedding_bag = torch.tensor, torch.nn.functional.embedding_bag
    weights = [each.requires_grad_() for each in weights]
    if case == "rnn":
        pack = partial(torch.nn.utils.rnn.pack_sequence, enforce_sorted=False)
        packs = [pack(tensor(x.values).split(x.lengths.tolist())) for x in batches]
        layer = torch.nn.RNN(*weights[0].shape, bias=False)
        layer.load_state_dict({"weight_ih_l0": weights[0].T, "weight_hh_l0": weights[1].T})
        layer_weights = list(layer.parameters())
        looped = [(looped_rnn, x.data, x.batch_sizes.tolist(), x.unsorted_indices) for x in packs]
        return [(fused_step, [(each,) for each in packs]), (step, looped)]
    scattered, bagged = [], []
    for x in batches:
        packed = (packed_pool, tensor(x.values), tensor(x.rows), len(x.lengths))
        scattered.append((*packed, None))
        bagged.append((*packed, (torch.arange(len(x.rows)), tensor(x.starts))))
    if not all(x.can_be_padded for x in batches):
        return [(step, scattered), (step, bagged)]
    padded = [(padded_pool, tensor(x), tensor(~real)) for x, real in map(Batch.padded, batches)]
    return [(step, scattered), (step, bagged), (step, padded)]


_MODES = {"jiffy": _jiffy_modes, "torch": _torch_modes, "jax": _jax_modes}


def modes_of(adapter: Adapter, case: str, inputs: dict[str, Any]) -> list[Mode]:
    """Each way in which the library can run the case."""
    if adapter.family not in _MODES:
        raise Unsupported("no sequence models are written for it")
    adapter.set_training(True)
    weights = [adapter.array(each) for each in inputs["weights"]]
    return _MODES[adapter.family](adapter.namespace, case, weights, batches_of(inputs))


def _named(results: list[list[Any]]) -> dict[str, Any]:
    names = ("the loss", "the gradient by w", "the gradient by u", "the gradient by v")
    return {
        f"{name} in batch {number}": value
        for number, values in enumerate(results)
        for name, value in zip(names, values, strict=False)
    }


def _case(name: str) -> Case:
    random = np.random.default_rng(0)
    if name in _SCALING:
        rows, each = zip(*_SCALING[name], strict=True)
        lengths = [np.repeat(each, rows)]
    else:
        drawn = random.lognormal(3.0, 0.7, (_BATCHES, _ROWS))
        lengths = list(drawn.round().clip(1, 200).astype(np.int64))
    shapes = [(_FEATURES, _HIDDEN), (_HIDDEN, _HIDDEN), (_HIDDEN,)][: 2 if name == "rnn" else 3]
    weights = [random.normal(0, shape[0] ** -0.5, shape).astype(np.float32) for shape in shapes]
    # A prime count, so that an element is repeated only far away.
    values = random.standard_normal(100_003, dtype=np.float32)
    inputs = {"weights": weights, "lengths": lengths, "values": values}
    batches, wide = batches_of(inputs), [each.astype(np.float64) for each in weights]
    reference: Function = _reference_rnn if name == "rnn" else _reference_pool
    expected = _named([reference(batch, *wide) for batch in batches])
    left_out = () if all(batch.can_be_padded for batch in batches) else ("jax",)
    return Case(name, inputs, expected, (1e-4, 2e-5), left_out, operations=len(batches))


def results_of(adapter: Adapter, step: Function, batches: list[Any]) -> dict[str, Any]:
    results = (step(*arguments) for arguments in batches)
    return _named([[*map(adapter.to_numpy, (loss, *grads))] for loss, grads in results])


def _program(adapter: Adapter, case: str, inputs: dict[str, Any]) -> Program:
    def seconds(step: Function, batches: list[Any]) -> float:
        start = time.perf_counter()
        for arguments in batches:
            step(*arguments)
        return time.perf_counter() - start

    modes = modes_of(adapter, case, inputs)
    first_calls = [seconds(*mode) for mode in modes]
    trials = [(seconds(*x), i) for _ in range(_TRIALS) for i, x in enumerate(modes) if modes[1:]]
    _, chosen = min(trials, default=(0, 0))
    step, batches = modes[chosen]
    return Program(
        "for arguments in batches: step(*arguments)",
        lambda: {"step": step, "batches": batches},
        lambda: results_of(adapter, step, batches),
        first_call=first_calls[chosen],
    )


_PLAN = [Planned(name, "", partial(_case, name)) for name in ("rnn", "pool", *_SCALING)]
_NOTES = (
    "Times are for one batch. PyTorch takes the fastest of its packed and padded forms, and "
    f"JAX is jitted on batches padded to a multiple of {_JAX_MULTIPLE}.",
    "The scaling cases run pool. A dash marks a batch that is too uneven to pad.",
)
SEQUENCES = Suite("sequences", "Sequences", tuple(_MODES), _PLAN.copy, _program, 0.1, notes=_NOTES)
