"""What `bench.timeit` and `bench.Stopwatch` force in the real libraries.

MLX, TensorFlow and MXNet are tested where they are installed.
"""

import io
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from jiffy import bench
from jiffy.bench._forcing import Search, lazy_libraries

QUICK = bench.Timer(seconds=0.01)


def test_jax_pytrees_are_waited_for():
    jax = pytest.importorskip("jax")

    @jax.tree_util.register_pytree_node_class
    class Box:
        def __init__(self, value):
            self.value = value

        def tree_flatten(self):
            return (self.value,), None

        @classmethod
        def tree_unflatten(cls, _, children):
            return cls(*children)

    x = jax.numpy.ones((300, 300))
    work = jax.jit(lambda x: jax.lax.fori_loop(0, 20, lambda _, y: jax.numpy.tanh(y @ x), x))
    for wrap in (lambda y: y, Box, lambda y: {"f": jax.tree_util.Partial(print, y)}):
        y = work(x)
        bench.Stopwatch().force(wrap(y), jax.random.key(0))
        assert Search(wrap(y)).has_work
        assert y.is_ready()


def test_jax_tracers_and_donated_arrays_are_passed_over():
    jax = pytest.importorskip("jax")
    x = jax.numpy.ones(4)
    watch = bench.Stopwatch(x)
    step = jax.jit(lambda x: watch.force(x + 1), donate_argnums=0)
    with watch.section("step"):
        y = watch.force(step(x))
    assert (x.is_deleted(), y.tolist(), watch["step"].calls) == (True, [2] * 4, 1)
    with pytest.raises(Exception, match="must not use them up or donate them"):
        QUICK.timeit(step, y)


def test_a_jax_result_that_is_dropped_is_mentioned():
    jnp = pytest.importorskip("jax.numpy")
    x = jnp.ones(4)
    assert "nothing to force" not in str(QUICK.timeit(jnp.sum, x, axis=0))
    assert "JAX" in QUICK.timeit(lambda: [x + 1].clear()).warnings[0]


def test_torch_on_the_cpu_has_nothing_to_wait_for():
    torch = pytest.importorskip("torch")
    model = torch.nn.Linear(2, 2)
    optimizer = torch.optim.Adam(model.parameters())
    for value in (model, optimizer, model(torch.ones(2)), torch.ones(2, device="meta")):
        search = Search(value)
        assert (search.has_arrays, search.has_work) == (True, False)
    if not (torch.cuda.is_available() or torch.backends.mps.is_available()):
        assert "PyTorch" not in lazy_libraries()
    assert "nothing to force" not in str(QUICK.timeit(model, torch.ones(2)))


def test_mlx_modules_and_optimisers_are_evaluated_together(monkeypatch):
    mx = pytest.importorskip("mlx.core")
    from mlx import nn, optimizers

    def pending(*trees):
        mx.export_to_dot(graph := io.StringIO(), *trees)
        return "->" in graph.getvalue()

    model, optimizer = nn.Linear(2, 2), optimizers.Adam(0.1)
    loss, gradients = nn.value_and_grad(model, lambda x: model(x).sum())(mx.ones(2))
    optimizer.update(model, gradients)
    values = (loss, model.weight, model.bias, optimizer.state["weight"]["v"], optimizer.step)
    assert all(pending(value) for value in values)
    calls, evaluate = [], mx.eval
    monkeypatch.setattr(mx, "eval", lambda arrays: calls.append(evaluate(arrays)))
    bench.Stopwatch().force(loss, model, optimizer)
    assert (pending(*values), len(calls)) == (False, 1)


def test_the_mlx_example_reports_every_section():
    pytest.importorskip("mlx.core")
    script = Path(__file__).parents[2] / "examples" / "mlx_stopwatch.py"
    output = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    rows = [line.split()[:2] for line in output.stdout.splitlines()]
    assert all([name, "100"] in rows for name in ("network", "argmax", "environment"))


def test_tensorflow_is_waited_for_only_when_asynchronous():
    tf = pytest.importorskip("tensorflow")
    module = tf.Module()
    module.weights = tf.Variable([1.0])
    with tf.device("CPU"):
        search = Search(tf.ones(2))
    assert (search.has_arrays, search.has_work) == (True, False)
    release, finished = threading.Event(), threading.Event()

    def held_up():
        release.wait(5)
        finished.set()
        return 1.0

    work = tf.function(lambda: tf.numpy_function(held_up, [], tf.float64)).get_concrete_function()
    tf.config.experimental.set_synchronous_execution(False)
    try:
        assert Search(module).has_work and "TensorFlow" in lazy_libraries()
        result = work()
        assert not finished.is_set()
        threading.Timer(0.1, release.set).start()
        bench.Stopwatch().force({"result": result})
        assert finished.is_set()
    finally:
        tf.config.experimental.set_synchronous_execution(True)


def test_mxnet_arrays_and_blocks_are_waited_for(monkeypatch):
    mx = pytest.importorskip("mxnet")
    block = mx.gluon.nn.Dense(2, in_units=2)
    block.initialize()
    values = [block(mx.nd.ones((1, 2))), mx.np.ones(2), mx.nd.ones((2, 2)).tostype("csr")]
    waited, wait = [], mx.nd.NDArray.wait_to_read
    monkeypatch.setattr(mx.nd.NDArray, "wait_to_read", lambda x: (waited.append(id(x)), wait(x)))
    bench.Stopwatch().force(values, block)
    assert {*map(id, values), id(block.weight.data()), id(block.weight.grad())} <= set(waited)
