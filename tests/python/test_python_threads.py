"""Python's threads, working side by side and handing arrays to one another."""

import queue
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from compiled_calls import may_stay_eager

import jiffy as jf
from jiffy import nn, optim

pytestmark = pytest.mark.threaded


@pytest.fixture(autouse=True)
def switch_often():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def perceptron(data, rng):
    x = data.reshape(-1, 16)  # large enough to release the GIL
    net = nn.Sequential(nn.Linear(16, 256, rng=rng), nn.ReLU(), nn.Linear(256, 1, rng=rng))
    return net, lambda net: nn.mse_loss(net(x), x[:, :1])


def convolutional(data, rng):
    x = data.reshape(4, 20, 20, 11)
    return nn.Conv2d(11, 16, 3, rng=rng), lambda net: jf.tanh(net(x)).var()


def recurrent(data, rng):
    rows = jf.Ragged.from_list([data.reshape(-1, 16)[n : 2 * n] for n in range(1, 30)])
    return nn.GRU(16, 24, rng=rng), lambda net: net(rows)[1].var()


def sampled(data, rng):
    x = data.reshape(-1, 16)

    def loss(net):
        noisy = jf.vmap(net)(x) + rng.normal(size=(len(x), 32))
        return jf.linalg.slogdet(noisy.T @ noisy).logabsdet

    return nn.Linear(16, 32, rng=rng), loss


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@may_stay_eager
def test_eight_threads_train_as_they_do_in_turn(set_num_threads, compiled):
    data = jf.random.default_rng(0).normal(size=17_600)

    def train(seed):
        make = (perceptron, convolutional, recurrent, sampled)[seed % 4]
        net, loss = make(data, jf.random.default_rng(seed))
        opt, gradient = optim.AdamW(net), jf.grad(loss)

        def step():
            opt.step(gradient(net))

        run = jf.compile(step) if compiled else step
        for _ in range(10):
            run()
        return b"".join(p.tobytes() for p in net.parameters())

    set_num_threads(1)
    in_turn = [train(seed) for seed in range(8)]
    set_num_threads(3)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(train, range(8))) == in_turn
    assert len(set(in_turn)) == 8


def test_a_shared_generator_never_repeats_itself():
    rng = jf.random.default_rng(0)
    with ThreadPoolExecutor(4) as pool:
        draws = list(pool.map(lambda _: rng.integers(2**62, size=300_000)[0].item(), range(12)))
    alone = jf.random.default_rng(0).integers(2**62, size=(12, 300_000))
    assert sorted(draws) == sorted(alone[:, 0].tolist())


def test_arrays_are_freed_on_another_thread_and_outlive_their_makers():
    handed = queue.Queue(8)

    def make():
        for i in range(300):
            x = jf.full((3, 1000, 100_000)[i % 3], i)
            handed.put((i, (x, x[1:], np.asarray(x), jf.asarray(np.full(5, i)))[i % 4]))

    def take():
        return sum(int(x.min() == x.max() == i) for i, x in (handed.get() for _ in range(900)))

    with ThreadPoolExecutor(1) as pool:
        taken = pool.submit(take)
        for _ in range(3):
            maker = threading.Thread(target=make)
            maker.start()
            maker.join()
        assert taken.result() == 900


def test_a_thread_that_only_frees_keeps_little():
    before = jf.memory_stats()["reserved_bytes"]
    with ThreadPoolExecutor(1) as pool:
        for _ in range(100):
            pool.submit([jf.ones(10_000) for _ in range(20)].clear).result()
        assert jf.memory_stats()["reserved_bytes"] - before < 8 << 20  # of 80 MB
