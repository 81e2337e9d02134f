"""save_checkpoint and load_checkpoint."""

import io
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from subprocesses import output_of

import jiffy as jf
from jiffy import nn, optim

FROZEN = Path(__file__).with_name("checkpoint_v1.safetensors")


class Run:
    """Training that uses every kind of state."""

    def __init__(self, seed, make=optim.AdamW, width=6):
        jf.random.seed(seed)
        self.rng = jf.random.default_rng(seed + 100)
        net = self.net = nn.Sequential(
            nn.Linear(3, width).freeze("bias"),
            nn.BatchNorm(width),
            nn.Dropout(0.2),
            nn.Dropout(0.2, rng=jf.random.default_rng(seed + 200)),
            nn.Linear(width, 3),
        )
        self.opt = make(net, lr=optim.cosine_decay(0.1, 30))
        self.visits = np.zeros(2, np.int32)
        self.state = {"net": net, "opt": self.opt, "more": [self.rng, {"visits": self.visits}]}
        self.step = jf.compile(self.update)

    def update(self):
        x = self.rng.standard_normal((8, 3))
        self.opt.step(jf.grad(lambda net: nn.mse_loss(net(x), x))(self.net))

    def train(self, steps):
        for _ in range(steps):
            self.step()
            self.visits += 1
        return self

    def saved(self):
        file = io.BytesIO()
        jf.save_checkpoint(file, self.state)
        return file.getvalue()


def edited(data, change):
    arrays, notes = jf.load_safetensors(io.BytesIO(data), return_metadata=True)
    change(arrays, notes)
    file = io.BytesIO()
    jf.save_safetensors(file, arrays, notes)
    return io.BytesIO(file.getvalue())


def refusal(run, file):
    before = run.saved()
    with pytest.raises(ValueError, match="load_checkpoint") as error:
        jf.load_checkpoint(file, run.state)
    assert run.saved() == before
    return str(error.value)


@pytest.mark.parametrize(
    "make",
    [
        optim.AdamW,
        lambda net, lr: optim.SGD(net, lr, momentum=0.9, dampening=0.5),
        lambda net, lr: optim.RMSprop(net, lr, momentum=0.5, centered=True),
    ],
)
def test_a_run_resumes_bit_for_bit_even_in_a_replay(make, capsys):
    run = Run(0, make).train(7)
    run.opt.weight_decay = 0.25
    middle = run.saved()
    expected = run.train(7).saved()
    other = Run(1, make).train(5)
    jf.load_checkpoint(io.BytesIO(middle), other.state)
    assert other.train(7).saved() == expected
    other.step.explain()
    assert "replayed 9 times" in capsys.readouterr().out


def test_a_run_resumes_in_another_process(tmp_path):
    run = Run(0).train(4)
    jf.save_checkpoint(tmp_path / "run", run.state, {"step": 4})
    script = f"""
        import sys
        sys.path.insert(0, {str(Path(__file__).parent)!r})
        from test_checkpoints import Run, jf
        run = Run(5)
        done = jf.load_checkpoint({str(tmp_path / "run")!r}, run.state)["step"]
        print(run.train(10 - done).saved().hex())
    """
    assert output_of(script) == [run.train(6).saved().hex()]


def test_the_default_generator_can_be_named(tmp_path):
    jf.save_checkpoint(tmp_path / "run", {"random": jf.random})
    expected = jf.random.random(4).tolist()
    jf.load_checkpoint(tmp_path / "run", {"random": jf.random})
    assert jf.random.random(4).tolist() == expected


def test_only_a_resume_rewinds_the_default_generator_unasked():
    run = Run(0).train(1)
    data, first = run.saved(), jf.random.random(4).tolist()
    jf.load_checkpoint(io.BytesIO(data), {"net": run.net}, partial=True)
    assert jf.random.random(4).tolist() != first
    jf.load_checkpoint(io.BytesIO(data), run.state)
    assert jf.random.random(4).tolist() == first


def test_the_generators_of_compiled_layers_are_saved():
    def new(seed):
        layer = jf.compile(nn.Dropout(rng=jf.random.default_rng(seed)))
        return nn.Sequential(layer)

    first, second, file = new(0), new(1), io.BytesIO()
    jf.save_checkpoint(file, {"net": jf.compile(first)})
    jf.load_checkpoint(io.BytesIO(file.getvalue()), {"net": second})
    assert second(jf.ones(50)).tolist() == first(jf.ones(50)).tolist()


def test_a_float32_entry_loads_into_a_weak_array(tmp_path):
    jf.save_checkpoint(tmp_path / "run", {"mean": jf.array([0.5, 2])})
    mean = jf.arange(2) / 3
    jf.load_checkpoint(tmp_path / "run", {"mean": mean})
    assert (mean.tolist(), mean.weak_type) == ([0.5, 2], True)


def test_metadata_comes_back_exactly_and_others_can_read_the_file(tmp_path):
    metadata = {"step": 2**70, "best": [-float("inf"), 0.1], "é": {"done": True, "note": None}}
    jf.save_checkpoint(tmp_path / "run", {"x": jf.arange(3)}, metadata | {"loss": jf.ones(())})
    assert jf.load_checkpoint(tmp_path / "run", {}, partial=True) == metadata | {"loss": 1}
    assert safetensors.numpy.load_file(tmp_path / "run")["x"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("state", "metadata", "error", "message"),
    [
        (jf.ones(2), None, TypeError, "expected a dict"),
        ({"a": [3]}, None, TypeError, "at a.0, got int"),
        ({"a.b": jf.ones(1), "a": {"b": jf.ones(1)}}, None, ValueError, "both named 'a.b'"),
        ({}, {"a": {1: 2}}, TypeError, r"metadata\['a'\]"),
        ({}, {"a": jf.ones(2)}, TypeError, r"metadata\['a'\]"),
    ],
)
def test_what_cannot_be_saved_leaves_the_old_file(tmp_path, state, metadata, error, message):
    (tmp_path / "run").write_bytes(b"old")
    with pytest.raises(error, match=message):
        jf.save_checkpoint(tmp_path / "run", state, metadata)
    assert (tmp_path / "run").read_bytes() == b"old"


def test_a_killed_save_leaves_the_old_file_whole(tmp_path):
    jf.save_checkpoint(tmp_path / "run", {"x": jf.ones(2)}, {"step": 1})
    before = (tmp_path / "run").read_bytes()
    script = """if True:
        import resource, signal, sys
        import jiffy as jf
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # The system kills it in mid-write.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        jf.save_checkpoint(sys.argv[1], {"x": jf.zeros(100_000)}, {"step": 2})
    """
    process = subprocess.run([sys.executable, "-B", "-c", script, tmp_path / "run"])
    assert process.returncode == -signal.SIGXFSZ
    assert (tmp_path / "run").read_bytes() == before


def test_a_misfit_names_every_problem_and_changes_nothing():
    def change(arrays, notes):
        del arrays["more.0"], arrays["opt.exp_avg.layers.0.weight"]
        arrays["net.stray"] = jf.ones(1)
        arrays["net.layers.4.bias"] = jf.ones(4)
        arrays["more.1.visits"] = jf.ones(2)

    file = edited(Run(0).train(2).saved(), change)
    assert refusal(Run(1), file).splitlines()[1:] == [
        "  missing: opt.exp_avg.layers.0.weight, more.0",
        "  extra: net.stray",
        "  misshapen: net.layers.4.bias is float32(4,) and not float32(3,), "
        "more.1.visits is float32(2,) and not int32(2,)",
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda arrays, notes: notes.update({"jiffy.checkpoint": "3"}), "format version 3,"),
        (lambda arrays, notes: notes.clear(), "is no checkpoint"),
        (lambda arrays, notes: notes.update({"jiffy.metadata": "{"}), "damaged"),
        (
            lambda arrays, notes: arrays.update({"opt.beta1": arrays["opt.beta1"] + 1}),
            "invalid: opt.beta1",
        ),
        (lambda arrays, notes: arrays.update({"opt.steps": jf.array(-7)}), "opt.steps is negative"),
    ],
)
def test_other_files_are_refused(change, message):
    file = edited(Run(0).train(2).saved(), change)
    assert message in refusal(Run(1), file)


def test_another_optimiser_with_the_same_moments_is_refused():
    file = io.BytesIO(Run(0, optim.Adam).saved())
    assert "opt is Adam and not AdamW" in refusal(Run(1), file)


def test_a_read_only_array_stops_the_load_before_it_starts(tmp_path):
    jf.save_checkpoint(tmp_path / "run", {"a": jf.ones(2), "b": jf.ones(2)})
    state = {"a": jf.zeros(2), "b": jf.broadcast_to(0.0, (2,))}
    with pytest.raises(ValueError, match=r"load_checkpoint.*read-only"):
        jf.load_checkpoint(tmp_path / "run", state)
    assert not state["a"].any()


def test_a_partial_load_is_still_strict_about_what_it_names():
    run, other = Run(0).train(2), Run(1)
    data = run.saved()
    jf.load_checkpoint(io.BytesIO(data), {"net": other.net}, partial=True)
    assert other.net[0].weight.tolist() == run.net[0].weight.tolist()
    assert other.opt.steps == 0
    with pytest.raises(ValueError, match=r"extra: more\.1\.visits"):
        jf.load_checkpoint(io.BytesIO(data), {"more": [other.rng]}, partial=True)


def frozen_state():
    net = nn.Sequential(nn.Linear(2, 1), nn.Dropout(rng=jf.random.default_rng(0)))
    return {
        "net": net,
        "adam": optim.AdamW(net),
        "sgd": optim.SGD(net, momentum=0.1),
        "rmsprop": optim.RMSprop(net, momentum=0.1, centered=True),
        "rng": jf.random.default_rng(0),
    }


def test_the_frozen_sample_of_version_1_loads():
    state = frozen_state()
    assert jf.load_checkpoint(FROZEN, state) == {"step": 1, "note": "é"}
    assert state["net"][0].weight.tolist() == [[1.5, -2.0]]
    adam, sgd, rmsprop = state["adam"], state["sgd"], state["rmsprop"]
    assert (adam.steps, adam.lr, adam.betas) == (1, 0.25, (0.5, 0.75))
    assert adam.state_dict()["exp_avg_sq.layers.0.weight"].tolist() == [[1, 4]]
    assert sgd.state_dict()["momentum_buffer.layers.0.bias"].tolist() == [8]
    assert (sgd.momentum, rmsprop.alpha) == (0.5, 0.5)
    assert rmsprop.state_dict()["grad_avg.layers.0.weight"].tolist() == [[1, 2]]
    for rng, seed in ((state["rng"], 2**64 - 1), (state["net"][1].rng, 7)):
        twin = jf.random.default_rng(seed)
        twin.random(8)
        assert rng.random(3).tolist() == twin.random(3).tolist()
