"""PyTorch, eager."""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib
from typing import Any

from . import Adapter, Hyperparameters, PerExampleGradients, Statement

torch: Any = importlib.import_module("torch")

_inference = contextlib.ExitStack()


def _set_training(training: bool) -> None:
    # Inference mode skips the tracking of versions and views, which small calls notice.
    _inference.close()
    if not training:
        _inference.enter_context(torch.inference_mode())


class _Agent:
    def __init__(self, weights: list[Any], hyper: Hyperparameters) -> None:
        layers = []
        for weight, bias in zip(weights[::2], weights[1::2], strict=True):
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
        loss = torch.nn.functional.huber_loss(chosen, goal)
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
    functional = torch.nn.functional

    # On plain tensors, which spares `functional_call` swapping a Module's parameters at each call.
    def loss(weights: list[Any], x: Any, action: Any, goal: Any) -> Any:
        for weight, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
            x = functional.linear(x, weight, bias).relu()
        chosen = functional.linear(x, *weights[-2:]).gather(0, action.unsqueeze(0)).squeeze(0)
        return functional.huber_loss(chosen, goal)

    mapped = torch.func.vmap(torch.func.grad(loss), in_dims=(None, 0, 0, 0))
    return PerExampleGradients(
        functools.partial(mapped, [torch.tensor(each) for each in weights]),
        lambda gradients: [each.numpy() for each in gradients],
    )


ADAPTER = Adapter(
    description=f"{torch.__version__} (threads: {torch.get_num_threads()})",
    namespace=torch,
    array=torch.tensor,
    to_numpy=lambda tensor: tensor.numpy(),
    spellings={
        "m.sum(axis=1)": "m.sum(dim=1)",
        "concat([a, b])": "xp.cat([a, b])",
        "asarray([1.0, ...])": "xp.tensor([1.0, 2.0, 3.0, 4.0])",
        "copyto(b, a)": Statement("b.copy_(a)", result="b"),
    },
    set_training=_set_training,
    agent=_Agent,
    per_example_gradients=_per_example_gradients,
)
