"""The gradient of a parameter that the loss did not use, and what keeps it so."""

import numpy as np
import pytest
from compiled_calls import is_replayed
from test_optimizers import each_optimizer, state_of

import jiffy as jf
from jiffy import distributed, nn, optim


def new_model():
    return {"body": jf.ones(2), "head": jf.ones(2), "gain": jf.ones(())}


def body_only(model):
    return (3 * model["body"]).sum()


def with_true_zeros(model):
    return body_only(model) + 0 * model["head"].sum() + 0 * model["gain"]


def unused():
    return jf.grad(body_only)(new_model())


def true_zeros():
    return jf.grad(with_true_zeros)(new_model())


def counts(grads):
    """Whether a step decays the head."""
    model = new_model()
    optim.SGD(model, lr=0.5, weight_decay=1).step(grads)
    return model["head"].tolist() != [1, 1]


@each_optimizer
def test_a_step_leaves_it_alone_with_all_its_state(make):
    model = new_model()
    opt = make(model, lr=0.1, weight_decay=0.1)
    opt.step(unused())
    assert not any("head" in name for name in opt.state_dict())

    def head():
        return model["head"].tolist(), {k: x for k, x in state_of(opt).items() if "head" in k}

    opt.step(jf.tree.map(jf.ones_like, model))
    before = head()
    opt.step(unused())
    assert head() == before
    opt.step(true_zeros())
    assert head()[0] != before[0]


def in_place(update):
    def change(grads):
        for name in grads:
            update(grads[name], name)
        return grads

    return change


def read_by_numpy(grads):
    assert not np.asarray(grads["head"]).any()
    return grads


def per_row(grads):
    rows = jf.vmap(lambda x: jf.tree.map(lambda g: g * x, grads))(jf.ones(3))
    return jf.tree.map(lambda g: g.mean(0), rows)


KEEPING = {
    "clip_norm": lambda g: optim.clip_grad_norm(g, 0.1)[0],
    "clip_value": lambda g: optim.clip_grad_value(g, 0.1),
    "scale": lambda g: jf.tree.map(lambda x: x / -4, g),
    "cast": lambda g: jf.tree.map(lambda x: x.astype(jf.bfloat16), g),
    "view": lambda g: jf.tree.map(lambda x: x.T, g),
    "sum": lambda g: jf.tree.map(jf.add, g, jf.tree.map(jf.negative, g)),
    "mask": lambda g: jf.tree.map(jf.multiply, g, jf.tree.map(jf.ones_like, new_model())),
    "sum_from_zeros": lambda g: jf.tree.map(jf.add, jf.tree.map(jf.zeros_like, new_model()), g),
    "average": distributed.average,
    "rows": per_row,
    "scale_in_place": in_place(lambda x, _: x.__imul__(0.5)),
    "sum_in_place": in_place(lambda x, name: x.__iadd__(unused()[name])),
}
ENDING = {
    "sum": lambda g: jf.tree.map(jf.add, g, jf.grad(lambda m: 0 * m["head"].sum())(new_model())),
    "noise": lambda g: jf.tree.map(lambda x: x + 1, g),
    "sum_in_place": in_place(lambda x, name: x.__iadd__(true_zeros()[name])),
    "fill": in_place(lambda x, _: x.fill(0)),
    "element": lambda g: (g["head"].__setitem__(0, 0), g)[1],
}


@pytest.mark.parametrize("change", [*KEEPING.values(), read_by_numpy], ids=[*KEEPING, "numpy"])
def test_what_keeps_it_unused(change):
    assert not counts(change(unused()))


@pytest.mark.parametrize("change", KEEPING.values(), ids=KEEPING)
def test_a_true_zero_stays_a_gradient(change):
    assert counts(change(true_zeros()))


@pytest.mark.parametrize("change", ENDING.values(), ids=ENDING)
def test_what_makes_it_a_gradient(change):
    assert counts(change(unused()))


def test_a_module_tells_a_true_zero_from_the_start_of_a_sum():
    net = nn.Linear(1, 1)
    net.bias.fill(1)
    opt = optim.SGD(net, lr=0.5, weight_decay=1)
    grads = jf.grad(lambda m: m.weight.sum())(net)
    opt.step(jf.tree.map(jf.add, jf.tree.map(jf.zeros_like, net), grads))
    assert net.bias.tolist() == [1]
    opt.step(jf.tree.map(jf.add, jf.grad(lambda m: 0 * m(jf.ones(1)).sum())(net), grads))
    assert net.bias.tolist() == [0.5]


@pytest.mark.parametrize("wrap", [lambda f: f, jf.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize("extra", [None, [64], jf.arange(2)], ids=["bare", "list", "integers"])
@pytest.mark.parametrize("holder", ["module", "dict"])
def test_a_parameter_without_axes_keeps_it(holder, extra, wrap):
    net = nn.Linear(1, 1)
    net.gain, net.extra = jf.ones(()), extra
    model = net if holder == "module" else {"net": net, "gain": jf.ones(())}
    opt = optim.SGD(model, lr=0.5, weight_decay=1)

    @wrap
    def gradients():
        grads = jf.grad(lambda m: (m if holder == "module" else m["net"]).weight.sum())(model)
        return optim.clip_grad_norm(jf.tree.map(lambda g: g / 2, grads), 1)[0]

    for _ in range(6):
        opt.step(gradients())
    assert [x.item() for x in jf.tree.leaves(model) if x.ndim == 0] == [1] * (
        1 + (holder == "dict")
    )


def test_a_write_through_numpy_makes_it_a_gradient():
    grads = unused()
    np.asarray(grads["head"])[1] = 2
    assert counts(grads)


def test_vjp_and_mapped_grad_mark_it():
    assert not counts(jf.vjp(body_only, new_model())[1](1.0)[0])
    rows = jf.vmap(jf.grad(lambda m, x: body_only(m) * x), in_axes=(None, 0))
    assert not counts(jf.tree.map(lambda g: g.sum(0), rows(new_model(), jf.ones(3))))


def test_it_stays_zero_beside_a_norm_that_is_nan():
    grads = unused()
    grads["body"][0] = jf.nan
    assert not counts(optim.clip_grad_norm(grads, 1)[0])


def test_mapping_marks_no_older_array():
    zeros = jf.zeros(2)
    mapped = jf.tree.map(lambda g: zeros if g.ndim else g, unused())
    assert mapped["head"] is zeros
    assert counts(mapped)


CHANGES = [(f, False) for f in KEEPING.values()] + [(f, True) for f in ENDING.values()]


@pytest.mark.filterwarnings("ignore:.*eager")
@pytest.mark.parametrize(("change", "expected"), CHANGES, ids=[*KEEPING, *ENDING])
class TestCompiled:
    def test_in_a_whole_step(self, change, expected):
        model = new_model()
        opt = optim.SGD(model, lr=0.1, weight_decay=0.1)
        step = jf.compile(lambda: opt.step(change(jf.grad(body_only)(model))))
        for _ in range(6):
            before = model["head"].tolist()
            step()
            assert (model["head"].tolist() != before) == expected
        assert is_replayed(step)

    def test_in_results(self, change, expected):
        compiled = jf.compile(lambda model: change(jf.grad(body_only)(model)))
        assert [counts(compiled(new_model())) for _ in range(6)] == [expected] * 6
        assert is_replayed(compiled)

    def test_in_arguments(self, change, expected):
        compiled = jf.compile(change)
        for _ in range(6):
            assert counts(compiled(unused())) == expected
            assert counts(compiled(true_zeros()))


def test_a_step_with_an_unused_part_is_replayed():
    model = new_model()
    opt = optim.AdamW(model)

    @jf.compile
    def step():
        grads = jf.tree.map(lambda g: g / 2, jf.grad(body_only)(model))
        opt.step(optim.clip_grad_norm(grads, 1)[0])

    for _ in range(8):
        step()
    assert is_replayed(step)
    assert (model["head"].tolist(), state_of(opt)["step.body"]) == ([1, 1], 8)


@pytest.mark.filterwarnings("ignore:.*eager")
def test_a_captured_gradient_is_followed():
    model, grads = new_model(), unused()
    opt = optim.SGD(model, lr=0.5, weight_decay=1)
    step = jf.compile(lambda: opt.step(grads))
    for _ in range(6):
        step()
    grads["head"].fill(0)
    step()
    assert model["head"].tolist() == [0.5, 0.5]
