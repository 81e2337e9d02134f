"""PyTorch, eager."""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib
from typing import Any

from . import (
    Adapter,
    Function,
    Hyperparameters,
    PerExampleGradients,
    Statement,
    Unsupported,
    layers_of,
)

torch: Any = importlib.import_module("torch")
functional: Any = torch.nn.functional

_inference = contextlib.ExitStack()


def _set_training(training: bool) -> None:
    # Inference mode skips the tracking of versions and views, which small calls notice.
    _inference.close()
    if not training:
        _inference.enter_context(torch.inference_mode())


class _Agent:
    def __init__(self, weights: list[Any], hyper: Hyperparameters) -> None:
        layers = []
        for weight, bias in layers_of(weights):
            linear = torch.nn.Linear(weight.shape[1], weight.shape[0])
            linear.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
            layers += [linear, torch.nn.ReLU()]
        self.hyper = hyper
        self.net = torch.nn.Sequential(*layers[:-1])
        self.target = copy.deepcopy(self.net).requires_grad_(False)
        self.parameters = list(self.net.parameters())
        self.target_parameters = list(self.target.parameters())
        self.optimiser = torch.optim.AdamW(
            self.parameters,
            lr=hyper.lr,
            betas=hyper.betas,
            eps=hyper.eps,
            weight_decay=hyper.weight_decay,
            fused=True,
        )

    def update(self, states: Any, actions: Any, rewards: Any, following: Any, alive: Any) -> float:
        # The target's parameters need no gradient, so these two lines record nothing.
        best = self.target(torch.from_numpy(following)).amax(dim=1)
        goal = torch.from_numpy(rewards).addcmul(
            torch.from_numpy(alive), best, value=self.hyper.gamma
        )
        values = self.net(torch.from_numpy(states))
        chosen = values.gather(1, torch.from_numpy(actions).unsqueeze(1)).squeeze(1)
        loss = functional.huber_loss(chosen, goal)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        with torch.no_grad():
            torch._foreach_lerp_(self.target_parameters, self.parameters, self.hyper.tau)
        value: float = loss.item()
        return value

    def act(self, observation: Any) -> int:
        with torch.inference_mode():
            action: int = self.net(torch.from_numpy(observation)).argmax().item()
        return action

    def weights(self) -> tuple[list[Any], list[Any]]:
        return (
            [each.detach().numpy() for each in self.parameters],
            [each.numpy() for each in self.target_parameters],
        )


def _per_example_gradients(weights: list[Any]) -> PerExampleGradients:
    # On plain tensors, which spares `functional_call` swapping a Module's parameters at each call.
    def loss(weights: list[Any], x: Any, action: Any, goal: Any) -> Any:
        for weight, bias in layers_of(weights)[:-1]:
            x = functional.linear(x, weight, bias).relu()
        chosen = functional.linear(x, *weights[-2:]).gather(0, action.unsqueeze(0)).squeeze(0)
        return functional.huber_loss(chosen, goal)

    mapped = torch.func.vmap(torch.func.grad(loss), in_dims=(None, 0, 0, 0))
    return PerExampleGradients(
        functools.partial(mapped, [torch.tensor(each) for each in weights]),
        lambda gradients: [each.numpy() for each in gradients],
    )


def _differentiate(function: Function, positions: tuple[int, ...]) -> Function:
    def gradient(*arguments: Any) -> Any:
        # Only the first call changes the flag, and users set it once.
        wanted = [arguments[position] for position in positions]
        for each in wanted:
            if not each.requires_grad:
                each.requires_grad_()
        return torch.autograd.grad(function(*arguments).sum(), wanted)

    return gradient


def _to_numpy(tensor: Any) -> Any:
    if tensor.dtype == torch.bfloat16:
        tensor = tensor.float()
    return tensor.numpy(force=True)


def _describe() -> str:
    return f"{torch.__version__} (threads: {torch.get_num_threads()})"


def _set_threads(count: int) -> None:
    torch.set_num_threads(count)
    ADAPTER.description = _describe()


def _set_device(device: str) -> None:
    if device == "cpu":
        return
    if torch.cuda.is_available():
        name, synchronize = "cuda", torch.cuda.synchronize
    elif torch.backends.mps.is_available():
        name, synchronize = "mps", torch.mps.synchronize
    else:
        raise Unsupported("it finds no GPU")

    def array(value: Any) -> Any:
        tensor = torch.tensor(value)
        synchronize()
        return tensor

    torch.set_default_device(name)
    wait = f"__import__('torch').{name}.synchronize()"
    ADAPTER.array = array
    ADAPTER.force = f"({{}}, {wait})"
    ADAPTER.finish = lambda value: synchronize()
    ADAPTER.spellings = {
        **ADAPTER.spellings,
        "copyto(b, a)": Statement(f"b.copy_(a); {wait}", result="b"),
    }
    # These two share NumPy's memory.
    ADAPTER.agent = ADAPTER.per_example_gradients = None


def _conv2d(x: Any, w: Any, **options: Any) -> Any:
    # These views are PyTorch's `channels_last` format, which it convolves without a copy.
    y = functional.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), **options)
    return y.permute(0, 2, 3, 1)


def _conv1d(x: Any, w: Any, **options: Any) -> Any:
    if not options:
        # That format exists only for images, so this is one of a single row.
        return _conv2d(x.unsqueeze(1), w.unsqueeze(1)).squeeze(1)
    return functional.conv1d(x.transpose(1, 2), w.transpose(1, 2), **options).transpose(1, 2)


def _transpose(x: Any, axes: Any = None) -> Any:
    return x.permute(tuple(reversed(range(x.ndim))) if axes is None else axes)


# Its functions take `axis` and `keepdims` as well as `dim` and `keepdim`.
_FUNCTIONS: dict[str, Function | None] = {
    "max": torch.amax,
    "min": torch.amin,
    "power": torch.pow,
    "equal": torch.eq,
    "array_equal": torch.equal,
    "copy": torch.clone,
    "astype": torch.Tensor.to,
    "expand_dims": torch.unsqueeze,
    "transpose": _transpose,
    "permute_dims": torch.permute,
    "take_along_axis": torch.take_along_dim,
    "gather": lambda x, indices, axis: torch.gather(x, axis, indices),
    "take": lambda x, indices, axis: torch.index_select(x, axis, indices),
    "scatter_add": lambda x, indices, values, axis=0: torch.index_add(x, axis, indices, values),
    "repeat": torch.repeat_interleave,
    "std": functools.partial(torch.std, correction=0),
    "var": functools.partial(torch.var, correction=0),
    "sort": lambda x, axis=-1: torch.sort(x, axis)[0],
    "largest": lambda x, k, axis=-1: torch.topk(x, k, axis, sorted=False)[0],
    "linear": functional.linear,
    "conv1d": _conv1d,
    "conv2d": _conv2d,
}

ADAPTER: Adapter = Adapter(
    description=_describe(),
    family="torch",
    namespace=torch,
    array=torch.tensor,
    to_numpy=_to_numpy,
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
    set_training=_set_training,
    agent=_Agent,
    per_example_gradients=_per_example_gradients,
)
