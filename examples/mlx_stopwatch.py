"""Times one MLX loop twice: a plain timer blames `argmax`, and the stopwatch finds the network.

Needs MLX: `pip install mlx`, or "mlx[cpu]" on Linux.
"""

import time

import mlx.core as mx
from mlx import nn

from jiffy import bench

STEPS = 100
FEATURES = 64
HIDDEN = 4096
ACTIONS = 4


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden = [nn.Linear(size, HIDDEN) for size in (FEATURES, HIDDEN, HIDDEN)]
        self.output = nn.Linear(HIDDEN, ACTIONS)

    def __call__(self, x: mx.array) -> mx.array:
        for layer in self.hidden:
            x = mx.maximum(layer(x), 0)
        return self.output(x)


def move(observation: mx.array, action: int) -> mx.array:
    """Stands in for an environment."""
    return mx.sin(observation + action)


def with_a_plain_timer() -> None:
    network, observation = Network(), mx.ones(FEATURES)
    seconds = {"network": 0.0, "argmax": 0.0, "environment": 0.0}
    for _ in range(STEPS):
        start = time.perf_counter()
        values = network(observation)
        evaluated = time.perf_counter()
        action = values.argmax().item()
        chosen = time.perf_counter()
        observation = move(observation, action)
        seconds["environment"] += time.perf_counter() - chosen
        seconds["argmax"] += chosen - evaluated
        seconds["network"] += evaluated - start
    for name, spent in seconds.items():
        print(f"{name:<12}{spent / sum(seconds.values()):6.1%}")


def with_the_stopwatch() -> None:
    network, observation = Network(), mx.ones(FEATURES)
    watch = bench.Stopwatch(network)
    for _ in range(STEPS):
        with watch.section("network"):
            values = watch.force(network(observation))
        with watch.section("argmax"):
            action = values.argmax().item()
        with watch.section("environment"):
            observation = watch.force(move(observation, action))
    print(watch)


if __name__ == "__main__":
    print("A plain timer:")
    with_a_plain_timer()
    print("\nThe stopwatch:")
    with_the_stopwatch()
