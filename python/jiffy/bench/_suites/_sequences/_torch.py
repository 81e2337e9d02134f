"""The models batched by hand, in each of the ways that PyTorch offers."""

from __future__ import annotations

import math
from typing import Any

from ..._adapters import Function
from ..._adapters._torch import functional, torch
from ._batches import Batch, Mode


def _loss(out: Any) -> Any:
    return out.square().sum() / len(out)


def _mode(model: Function, weights: list[Any], batches: list[tuple[Any, ...]]) -> Mode:
    def step(*batch: Any) -> Any:
        loss = _loss(model(*weights, *batch))
        return loss, torch.autograd.grad(loss, weights)

    return Mode(step, batches)


def _fused_rnn(w: Any, u: Any, sequences: list[Any]) -> Mode:
    layer = torch.nn.RNN(*w.shape, bias=False)
    layer.load_state_dict({"weight_ih_l0": w.T, "weight_hh_l0": u.T})
    weights = list(layer.parameters())

    def step(packed: Any) -> Any:
        loss = _loss(layer(packed)[1][0])
        return loss, [each.T for each in torch.autograd.grad(loss, weights)]

    return Mode(step, [(each,) for each in sequences])


def _looped_rnn(w: Any, u: Any, values: Any, live: list[int], places: Any) -> Any:
    first, *others = (values @ w).split(live)
    h, finished = first.tanh(), []
    for t, going, before in zip(others, live[1:], live, strict=False):
        if going < before:
            h, ended = h.split([going, before - going])
            finished.append(ended)
        h = torch.addmm(t, h, u).tanh_()
    return torch.cat([h, *reversed(finished)]).index_select(0, places)


def _packed_shares(scores: Any, rows: Any, count: int) -> tuple[Any, Any]:
    """The numerators of each row's softmax, and its denominator."""
    largest = torch.full((count,), -math.inf).scatter_reduce_(0, rows, scores.detach(), "amax")
    powers = (scores - largest.index_select(0, rows)).exp_()
    return powers, torch.zeros(count).index_add_(0, rows, powers).unsqueeze(1)


def _scattered_pool(w: Any, u: Any, v: Any, values: Any, rows: Any, count: int) -> Any:
    h = (values @ w).tanh_()
    powers, totals = _packed_shares(h @ v, rows, count)
    sums = torch.zeros(count, len(v)).index_add_(0, rows, powers.unsqueeze(1) * h)
    return (sums / totals @ u).tanh_()


def _bagged_pool(w: Any, u: Any, v: Any, values: Any, rows: Any, starts: Any, every: Any) -> Any:
    h = (values @ w).tanh_()
    powers, totals = _packed_shares(h @ v, rows, len(starts))
    sums = functional.embedding_bag(every, h, starts, mode="sum", per_sample_weights=powers)
    return (sums / totals @ u).tanh_()


def _padded_pool(w: Any, u: Any, v: Any, padded: Any, is_padding: Any) -> Any:
    h = (padded @ w).tanh_()
    shares = (h @ v).masked_fill(is_padding, -math.inf).softmax(1)
    return ((shares.unsqueeze(1) @ h).squeeze(1) @ u).tanh_()


def modes(model: str, weights: list[Any], batches: list[Batch], is_scaling: bool) -> list[Mode]:
    for each in weights:
        each.requires_grad_()
    tensor = torch.tensor
    if model == "rnn":
        sequences = [
            torch.nn.utils.rnn.pack_sequence(
                tensor(x.values).split(x.lengths.tolist()), enforce_sorted=False
            )
            for x in batches
        ]
        steps = [(x.data, x.batch_sizes.tolist(), x.unsorted_indices) for x in sequences]
        return [_fused_rnn(weights[0], weights[1], sequences), _mode(_looped_rnn, weights, steps)]

    scattered = [(tensor(x.values), tensor(x.rows), len(x.lengths)) for x in batches]
    bagged = [
        (values, rows, tensor(x.starts), torch.arange(len(rows)))
        for x, (values, rows, _) in zip(batches, scattered, strict=True)
    ]
    found = [_mode(_scattered_pool, weights, scattered), _mode(_bagged_pool, weights, bagged)]
    if all(x.can_be_padded for x in batches):
        padded = [(tensor(x), tensor(~is_real)) for x, is_real in map(Batch.padded, batches)]
        found.append(_mode(_padded_pool, weights, padded))
    return found
