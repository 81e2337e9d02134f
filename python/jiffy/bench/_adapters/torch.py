"""PyTorch, eager. Its functions take `axis` and `keepdims` as well as `dim` and `keepdim`."""

import contextlib
import copy
import importlib
from functools import partial
from typing import Any

from . import Adapter, Agent, Dialect, Hyperparameters, Statement, Unsupported, sequential

torch: Any = importlib.import_module("torch")
functional: Any = torch.nn.functional

_inference = contextlib.ExitStack()


def _set_training(training: bool) -> None:
    # Inference mode skips the tracking of versions and views, which small calls notice.
    _inference.close()
    if not training:
        _inference.enter_context(torch.inference_mode())


def _agent(weights: list[Any], hyper: Hyperparameters) -> Agent:
    nn, shared = torch.nn, torch.from_numpy
    net = sequential(nn, [*map(torch.tensor, weights)], nn.Module.load_state_dict, nn.ReLU)
    target = copy.deepcopy(net).requires_grad_(False)
    online, behind = list(net.parameters()), list(target.parameters())
    optimiser = torch.optim.AdamW(online, **hyper.adamw, fused=True)

    def update(states: Any, actions: Any, rewards: Any, following: Any, alive: Any) -> Any:
        # The target's parameters need no gradient, so these two lines record nothing.
        best = target(shared(following)).amax(dim=1)
        goal = shared(rewards).addcmul(shared(alive), best, value=hyper.gamma)
        chosen = net(shared(states)).gather(1, shared(actions).unsqueeze(1)).squeeze(1)
        loss = functional.huber_loss(chosen, goal)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        with torch.no_grad():
            torch._foreach_lerp_(behind, online, hyper.tau)
        return loss.item()

    def act(observation: Any) -> Any:
        with torch.inference_mode():
            return net(shared(observation)).argmax().item()

    return Agent(update, act, lambda: (_read(online), _read(behind)))


def _read(tensors: list[Any]) -> list[Any]:
    return [each.detach().numpy() for each in tensors]


def _per_example_gradients(weights: list[Any]) -> tuple[Any, Any]:
    # On plain tensors, which spares `functional_call` swapping a Module's parameters at each call.
    def loss(weights: list[Any], x: Any, action: Any, goal: Any) -> Any:
        for index in range(0, len(weights) - 2, 2):
            x = functional.linear(x, *weights[index : index + 2]).relu()
        chosen = functional.linear(x, *weights[-2:]).gather(0, action.unsqueeze(0)).squeeze(0)
        return functional.huber_loss(chosen, goal)

    mapped = torch.func.vmap(torch.func.grad(loss), in_dims=(None, 0, 0, 0))
    return partial(mapped, [torch.tensor(each) for each in weights]), _read


def _differentiate(function: Any, positions: tuple[int, ...]) -> Any:
    def gradient(*arguments: Any) -> Any:
        # Only the first call changes the flag, and users set it once.
        wanted = [arguments[position] for position in positions]
        for each in wanted:
            if not each.requires_grad:
                each.requires_grad_()
        return torch.autograd.grad(function(*arguments).sum(), wanted)

    return gradient


def _set_threads(count: int) -> None:
    torch.set_num_threads(count)
    ADAPTER.description = f"{torch.__version__} (threads: {torch.get_num_threads()})"


def _set_device(device: str) -> None:
    if device == "cpu":
        return
    if torch.cuda.is_available():
        name, synchronize = "cuda", torch.cuda.synchronize
    elif torch.backends.mps.is_available():
        name, synchronize = "mps", torch.mps.synchronize
    else:
        raise Unsupported("it finds no GPU")
    torch.set_default_device(name)
    wait = f"__import__('torch').{name}.synchronize()"
    ADAPTER.wait_for_device(wait, synchronize, torch.tensor)
    copy_to = Statement(f"b.copy_(a); {wait}", result="b")
    ADAPTER.spellings = {**ADAPTER.spellings, "copyto(b, a)": copy_to}
    ADAPTER.agent = ADAPTER.per_example_gradients = None  # These two share NumPy's memory.


def _conv2d(x: Any, w: Any, **options: Any) -> Any:
    # These views are PyTorch's `channels_last` format, which it convolves without a copy.
    y = functional.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), **options)
    return y.permute(0, 2, 3, 1)


def _conv1d(x: Any, w: Any, **options: Any) -> Any:
    if not options:
        # That format exists only for images, so this is one of a single row.
        return _conv2d(x.unsqueeze(1), w.unsqueeze(1)).squeeze(1)
    return functional.conv1d(x.transpose(1, 2), w.transpose(1, 2), **options).transpose(1, 2)


_FUNCTIONS: dict[str, Any] = {
    "max": torch.amax,
    "min": torch.amin,
    "power": torch.pow,
    "equal": torch.eq,
    "array_equal": torch.equal,
    "copy": torch.clone,
    "astype": torch.Tensor.to,
    "expand_dims": torch.unsqueeze,
    "transpose": lambda x, axes=None: x.permute([*range(x.ndim)][::-1] if axes is None else axes),
    "permute_dims": torch.permute,
    "take_along_axis": torch.take_along_dim,
    "gather": lambda x, indices, axis: torch.gather(x, axis, indices),
    "take": lambda x, indices, axis: torch.index_select(x, axis, indices),
    "scatter_add": lambda x, indices, values, axis=0: torch.index_add(x, axis, indices, values),
    "repeat": torch.repeat_interleave,
    "std": partial(torch.std, correction=0),
    "var": partial(torch.var, correction=0),
    "sort": lambda x, axis=-1: torch.sort(x, axis)[0],
    "largest": lambda x, k, axis=-1: torch.topk(x, k, axis, sorted=False)[0],
    "linear": functional.linear,
    "conv1d": _conv1d,
    "conv2d": _conv2d,
}

_OPS = {
    "zeros ones empty arange linspace logspace": "xp.{}(<inputs>, dtype=dtype)",
    "array": "obj.clone()",
    "ascontiguousarray": "a.contiguous()",
    "copyto": "dst.copy_(src)",
    "identity": "xp.eye(n, dtype=dtype)",
    "tri": "xp.ones(N, N, dtype=dtype).tril_()",
    "bitwise_invert": "xp.bitwise_not(x)",
    "rint": "xp.round(x)",
    "fabs": "xp.abs(x)",
    # These give views or their operand, where the others compute.
    "conj": "xp.conj_physical(x)",
    "real imag": "x.{}.clone()",
    "positive": "x.clone()",
    "cumulative_sum": "xp.cumsum(x, axis)",
    "cumulative_prod": "xp.cumprod(x, axis)",
    # Its medians are the lower of the middle two.
    "median": "xp.quantile(x, 0.5, axis)",
    "nanmedian": "xp.nanquantile(x, 0.5, axis)",
    "quantile nanquantile roll topk": "xp.{}(<inputs>)",
    "tensordot linalg.tensordot linalg.outer linalg.trace": "xp.{}(<inputs>)",
    "percentile": "xp.quantile(x, q / 100, axis)",
    "nanpercentile": "xp.nanquantile(x, q / 100, axis)",
    "histogram": "counted(*xp.histogram(x, bins, range=range))",
    "gradient": "xp.gradient(f, dim=axis)[0]",
    "trapezoid": "xp.trapezoid(y, dim=axis)",
    "append": "xp.cat([x, values], axis)",
    "split array_split": "xp.tensor_split(x, indices_or_sections, axis)",
    "unstack": "xp.unbind(x)",
    "broadcast_arrays": "xp.broadcast_tensors(*arrays)",
    "meshgrid": "[grid.contiguous() for grid in xp.meshgrid(*arrays, indexing=indexing)]",
    "matrix_transpose linalg.matrix_transpose": "x.mT",
    "flip": "xp.flip(x, (axis,) if isinstance(axis, int) else axis)",
    "pad": "functional.pad(x, (pad_width,) * (2 * x.ndim))",
    "fill_diagonal": "x.fill_diagonal_(val)",
    "put": "x.put_(indices, values)",
    "put_along_axis": "x.scatter_(axis, indices, values)",
    "tril_indices triu_indices": "xp.{}(n, n).unbind()",
    "select partition": None,
    "nonzero": "xp.nonzero(x, as_tuple=True)",
    "flatnonzero": "x.ravel().nonzero().ravel()",
    "take": "xp.index_select(x, axis, indices)",
    "take_along_axis": "xp.gather(x, axis, indices)",
    "scatter_add": "xp.index_add(x, axis, indices, values)",
    "digitize": "xp.bucketize(x, bins, right=True)",
    "unique_values": "xp.unique(x)",
    "unique_counts": "xp.unique(x, return_counts=True)",
    "unique_inverse": "xp.unique(x, return_inverse=True)",
    "dot": "xp.matmul(x1, x2)",
    "matvec": "xp.mv(x1, x2)",
    "vecmat": "x1 @ x2",
    "vecdot cross": "xp.linalg.{}(x1, x2)",
    "linalg.solve_triangular": "xp.linalg.solve_triangular(a, b, upper=True)",
    "nn.mse_loss nn.huber_loss": "functional.{}(pred, target, ...)",
    "random.random": "xp.rand(size, dtype=dtype)",
    "random.standard_normal": "xp.randn(size, dtype=dtype)",
    "random.normal": "xp.normal(loc, scale, size, dtype=dtype)",
    "random.uniform": "xp.empty(size, dtype=dtype).uniform_(low, high)",
    "random.lognormal": "xp.empty(size, dtype=dtype).log_normal_(mean, sigma)",
    "random.standard_exponential": "xp.empty(size, dtype=dtype).exponential_()",
    "random.exponential": "xp.empty(size, dtype=dtype).exponential_(1 / scale)",
    "random.standard_cauchy": "xp.empty(size, dtype=dtype).cauchy_()",
    "random.geometric": "xp.empty(size, dtype=xp.int64).geometric_(p)",
    "random.bernoulli": "xp.empty(size, dtype=xp.bool).bernoulli_(p)",
    "random.integers": "xp.randint(low, high, size)",
    "random.poisson": "xp.poisson(xp.full(size, lam))",
    "random.laplace": "laws.Laplace(loc, scale, False).sample(size)",
    "random.gumbel": "laws.Gumbel(loc, scale, False).sample(size)",
    "random.standard_gamma": "laws.Gamma(shape, 1.0, False).sample(size)",
    "random.gamma": "laws.Gamma(shape, 1 / scale, False).sample(size)",
    "random.beta": "laws.Beta(a, b, False).sample(size)",
    "random.chisquare": "laws.Chi2(df, False).sample(size)",
    "random.standard_t": "laws.StudentT(df, validate_args=False).sample(size)",
    "random.weibull": "laws.Weibull(1.0, a, False).sample(size)",
    "random.binomial": "laws.Binomial(n, p, validate_args=False).sample(size)",
    "random.dirichlet": "laws.Dirichlet(xp.as_tensor(alpha), False).sample(size)",
    "random.categorical": "laws.Categorical(logits=logits, validate_args=False).sample()",
    "random.truncated_normal": "init.trunc_normal_(xp.empty(size, dtype=dtype), a=lower, b=upper)",
    "random.choice": "a[xp.randint(len(a), size)]",
    "random.permutation": "x[xp.randperm(len(x))]",
}


def _dialect() -> Dialect:
    def pull(function: Any, primals: list[Any], cotangents: list[Any]) -> Any:
        outputs = function(*primals)
        return outputs, torch.autograd.grad(outputs, primals, cotangents)

    torch.manual_seed(0)
    names = {"functional": functional, "laws": torch.distributions, "init": torch.nn.init}
    names["counted"] = lambda counts, edges: (counts.long(), edges)
    refusals = "^NotImplementedError|derivative for .* is not implemented"
    return Dialect(_OPS, names, pull, refusals, watch=torch.Tensor.requires_grad_)


ADAPTER: Adapter = Adapter(
    torch.__version__,
    family="torch",
    namespace=torch,
    array=torch.tensor,
    to_numpy=lambda x: (x.float() if x.dtype == torch.bfloat16 else x).numpy(force=True),
    cast=torch.Tensor.to,
    functions=_FUNCTIONS,
    differentiate=_differentiate,
    set_device=_set_device,
    set_threads=_set_threads,
    spellings={
        "m.sum(axis=1)": "m.sum(dim=1)",
        "concat([a, b])": "xp.cat([a, b])",
        "asarray([1.0, ...])": "xp.tensor([1.0, 2.0, 3.0, 4.0])",
        "copyto(b, a)": Statement("b.copy_(a)", result="b"),
        "empty call": Statement("xp.as_tensor(a)", result="a"),
    },
    dialect=_dialect,
    set_training=_set_training,
    agent=_agent,
    per_example_gradients=_per_example_gradients,
)
