"""Checkpoints, pickles and state dicts that Jiffy 0.1.0 stored resume as they did there."""

import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from stored_runs import DTYPES, OPTIMIZERS, STEPS, Agent, Wrapping, aliasing_run, new_run, train

import jiffy as jf
from jiffy import optim


def stored(name):
    with zipfile.ZipFile(Path(__file__).with_name("stored_runs_v1.zip")) as archive:
        return archive.read(name)


def from_checkpoint(name, dtype):
    run = new_run(name, dtype)
    file = io.BytesIO(stored(f"{name}-{dtype}.safetensors"))
    assert jf.load_checkpoint(file, run) == {"steps": STEPS}
    return run


def from_pickle(name, dtype):
    return pickle.loads(stored(f"{name}-{dtype}.pickle"))


def from_state_dict(name, dtype):
    run = new_run(name, dtype)
    train(run, 2)  # State that it has made since must go.
    file = io.BytesIO(stored(f"{name}-{dtype}.safetensors"))
    jf.load_checkpoint(file, {"net": run["net"], "rng": run["rng"]}, partial=True)
    run["opt"].load_state_dict(pickle.loads(stored(f"{name}-{dtype}.state")))
    return run


LOADERS = [from_checkpoint, from_pickle, from_state_dict]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_run_continues_as_it_did(name, dtype):
    runs = [load(name, dtype) for load in LOADERS]
    assert [run["opt"].steps for run in runs] == [STEPS] * 3
    first, *others = map(train, runs)
    assert others == [first, first]
    # That version rounded half precision at every step.
    tolerance = 1e-5 if dtype == "float32" else STEPS * jf.finfo(dtype).eps
    expected = json.loads(stored(f"{name}-{dtype}.json"))
    np.testing.assert_allclose(first, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("load", LOADERS)
def test_parts_that_were_frozen_start_with_a_first_step(load):
    run = load("adamw", "float32")
    net, opt = run["net"].unfreeze(), run["opt"]
    opt.weight_decay = 0
    before = jf.concat([net.body.bias, net.head.bias])
    opt.step(jf.tree.map(jf.ones_like, net))
    np.testing.assert_allclose(before - jf.concat([net.body.bias, net.head.bias]), 0.05, 1e-5)
    counts = {name: x.item() for name, x in opt.state_dict().items() if name.startswith("step.")}
    assert (counts["step.head.bias"], counts["step.head.weight"]) == (1, STEPS + 1)


def test_a_bare_array_and_a_module_that_holds_its_optimiser():
    agent, bare, opt = pickle.loads(stored("others.pickle"))
    agent.opt.step(jf.tree.map(jf.ones_like, agent))
    opt.step(jf.ones(2))
    np.testing.assert_allclose([agent.weight, bare], 0.5, 1e-5)

    agent, bare = Agent(), jf.zeros(2)
    opt = optim.Adam(bare)
    file = io.BytesIO(stored("others.safetensors"))
    jf.load_checkpoint(file, {"agent": agent, "bare": bare, "opt": opt})
    opt.step(jf.ones(2))
    np.testing.assert_allclose([agent.weight, bare], [[0.6, 0.6], [0.5, 0.5]], 1e-5)


def test_a_compiled_layer_that_was_not_saved_stays_and_starts_afresh():
    net = Wrapping(1)
    loaded = {"net": net, "opt": optim.Adam(net)}
    with pytest.warns(UserWarning, match=r"unchanged: net\.inner\.layers\.0\.weight") as caught:
        jf.load_checkpoint(io.BytesIO(stored("wrapping.safetensors")), loaded)
    assert caught[0].filename == __file__
    for run in (loaded, pickle.loads(stored("wrapping.pickle"))):
        run["opt"].step(jf.tree.map(jf.ones_like, run["net"]))
        found = [x.max().item() for x in run["net"].parameters()]
        assert sorted(found) == pytest.approx([0.8, 0.9, 0.9])


def test_moments_that_were_named_after_a_compiled_alias():
    loaded = aliasing_run()
    jf.load_checkpoint(io.BytesIO(stored("aliasing.safetensors")), loaded)
    for run in (loaded, pickle.loads(stored("aliasing.pickle"))):
        np.testing.assert_allclose(train(run), json.loads(stored("aliasing.json")), atol=1e-5)
