"""The fuzz target for what a checkpoint adds to safetensors: its metadata and its values."""

import io
import json

import jiffy as jf
from jiffy import nn, optim

INSTRUMENTED = (
    "jiffy._files._checkpoints",
    "jiffy._run_state",
    "jiffy._optimizer_state",
    "json.decoder",
)
WORDS = (b"[]", b"{}", b"null", b"NaN", b"1e999", b"SGD", b"\\\\ud800", b"\xff" * 8)


def make_state(seed):
    rng = jf.random.default_rng(seed)
    net = nn.Linear(1, 1)
    for parameter in net.parameters():
        parameter[...] = seed
    opt = optim.Adam(net)
    opt.step(net)
    return {"net": net, "opt": opt, "rng": rng, "tied": net.bias}


def saved(state, metadata=None):
    stream = io.BytesIO()
    jf.save_checkpoint(stream, state, metadata)
    return stream.getvalue()


def seeds():
    return [saved(make_state(1), notes) for notes in ({}, {"a": [1, 0.5, None, {"é": True}]})]


STATE = make_state(0)
BEFORE = saved(STATE)


def check(data):
    """Returns whether it loaded."""
    try:
        metadata = jf.load_checkpoint(io.BytesIO(data), STATE)
    except ValueError as error:
        if not str(error).startswith("load_checkpoint: "):
            raise
        assert saved(STATE) == BEFORE
        return False
    again = jf.load_checkpoint(io.BytesIO(saved(STATE, metadata)), STATE)
    jf.load_checkpoint(io.BytesIO(BEFORE), STATE)
    assert json.dumps(again) == json.dumps(metadata)  # as text, since NaN differs from itself
    return True
