"""Parameters that several arguments of a transform share, or reach through a helper."""

import types

import pytest

import jiffy as jf
from jiffy import nn, optim

X = jf.ones(1)


def layer():
    result = nn.Linear(1, 1, bias=False)
    result.weight.fill(1)
    return result


def sharing_an_array():
    first, second = layer(), layer()
    second.weight = first.weight
    return first, second


def sharing_a_layer(wrap=lambda trunk: trunk):
    trunk = layer()
    return nn.Sequential(trunk), nn.Sequential(wrap(trunk))


def knowing_each_other():
    first, second = sharing_a_layer()
    first.other, second.other = second, first
    return first, second


def loss(first, second):
    return (first(X) + 2 * second(X)).sum()


PAIRS = [sharing_an_array, sharing_a_layer, lambda: sharing_a_layer(jf.compile), knowing_each_other]
GRADIENTS = {
    "tuple": lambda *pair: jf.grad(lambda p: loss(*p))(pair),
    "argnums": jf.grad(loss, (0, 1)),
    "vjp": lambda *pair: jf.vjp(loss, *pair)[1](1.0),
    "apart": lambda *pair: (jf.grad(loss, 0)(*pair), jf.grad(loss, 1)(*pair)),
}


@pytest.mark.parametrize("make", PAIRS)
@pytest.mark.parametrize("gradients", GRADIENTS.values(), ids=GRADIENTS)
@pytest.mark.parametrize("wrap", [lambda f: f, jf.compile(strict=True)], ids=["eager", "compiled"])
def test_an_update_takes_every_part_of_a_gradient_once(make, gradients, wrap):
    pair = make()
    moved = jf.tree.map(jf.subtract, pair, gradients(*pair))
    assert [each(X).item() for each in moved] == [-2, -2]
    opt = optim.SGD(pair, lr=1)
    step = wrap(lambda: opt.step(gradients(*pair)))
    for _ in range(6):
        step()
    assert pair[0](X).item() == 1 - 6 * 3


@pytest.mark.parametrize(("weight", "expected"), [(None, 1), (0, 0.5), (1, 0)])
def test_it_is_unused_only_if_every_part_is(weight, expected):
    pair = sharing_a_layer()
    pair[0].own = jf.ones(1)

    def loss(first, second):
        return first.own.sum() + (0 if weight is None else weight * second(X).sum())

    optim.SGD(pair, lr=0.5, weight_decay=1).step(jf.grad(loss, (0, 1))(*pair))
    assert pair[0](X).item() == expected


def test_the_arrays_of_models_are_not_added():
    assert jf.tree.map(lambda _, x: x, sharing_an_array(), (layer(), layer()))[1](X).item() == 1


@pytest.mark.parametrize("gradients", ["tuple", "argnums", "vjp"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_helper_leads_to_another_argument(gradients, order):
    reached, holder = layer(), nn.Module()
    helper = types.SimpleNamespace(layer=reached)
    holder.forward = lambda x: helper.layer(x)
    grads = GRADIENTS[gradients](*(reached, holder)[::order])[::order]
    assert grads[0].weight.item() == 3


def test_a_way_to_another_argument_that_cannot_be_followed_raises():
    reached, holder = layer(), nn.Module()
    view = reached.weight.T
    holder.forward = lambda x: x @ view
    with pytest.raises(jf.TransformError, match="gradient would be dropped"):
        jf.grad(loss, (0, 1))(reached, holder)


def test_a_helper_keeps_the_whole_of_mapped_data():
    data, net = jf.arange(3.0), nn.Module()
    net.offset = jf.zeros(3)
    net.forward = lambda x: x + data.sum()
    assert jf.vmap(lambda net, x: net(x))(net, data).tolist() == [3, 4, 5]
