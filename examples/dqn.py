"""Trains a deep Q-network to balance CartPole, and reports its greedy return.

Needs the `examples` extra: Gymnasium and rich.
"""

import argparse
import copy
import time

import gymnasium as gym
from rich.progress import MofNCompleteColumn, Progress

import jiffy as jf
from jiffy import nn, optim

HIDDEN = 64
BATCH = 64
CAPACITY = 100_000
GAMMA = 0.99
LEARNING_RATE = 5e-4
TAU = 0.005  # how far the target network moves towards the trained one at each step
WARM_UP = 1_000  # random steps before the first update
EXPLORATION_STEPS = 10_000  # over which the share of random actions would fall from 100% to none
MIN_EXPLORATION = 0.05
CHECK_EVERY = 2_500


class ReplayBuffer:
    """The latest transitions, as one array for each field."""

    def __init__(self, observation_size: int) -> None:
        self.states = jf.empty((CAPACITY, observation_size))
        self.actions = jf.empty(CAPACITY, jf.int64)
        self.rewards = jf.empty(CAPACITY)
        self.next_states = jf.empty((CAPACITY, observation_size))
        self.alive = jf.empty(CAPACITY)
        self.fields = (self.states, self.actions, self.rewards, self.next_states, self.alive)
        self.count = 0

    def add(self, *transition: object) -> None:
        for field, value in zip(self.fields, transition, strict=True):
            field[self.count % CAPACITY] = value
        self.count += 1

    def sample(self, rng: jf.random.Generator) -> list[jf.Array]:
        rows = rng.integers(min(self.count, CAPACITY), size=BATCH)
        return [field[rows] for field in self.fields]


def network() -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(4, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 2)
    )


@jf.value_and_grad
def loss_and_grads(net: nn.Module, states: jf.Array, actions: jf.Array, goal: jf.Array) -> jf.Array:
    taken = jf.take_along_axis(net(states), actions[:, None], axis=1)[:, 0]
    return nn.huber_loss(taken, goal)


@jf.compile  # The same results, replayed as one call with no Python inside.
def update(net: nn.Module, target: nn.Module, opt: optim.AdamW, batch: list[jf.Array]) -> None:
    states, actions, rewards, next_states, alive = batch
    goal = rewards + GAMMA * alive * target(next_states).max(axis=1)
    _, grads = loss_and_grads(net, states, actions, goal)
    opt.step(grads)
    optim.polyak(target, net, TAU)


@jf.compile
def best_action(net: nn.Module, state: jf.Array) -> jf.Array:
    return net(state).argmax()


def greedy_return(net: nn.Module, episodes: int, seed: int) -> float:
    """The mean return without exploration, on an environment of its own."""
    env = gym.make("CartPole-v1")
    total = 0.0
    for episode in range(episodes):
        state, _ = env.reset(seed=seed if episode == 0 else None)
        terminated = truncated = False
        while not (terminated or truncated):
            state, reward, terminated, truncated, _ = env.step(best_action(net, state).item())
            total += float(reward)
    return total / episodes


def train(seed: int, max_steps: int, keep_best: bool = True) -> tuple[nn.Module, int, float]:
    """Returns the best network seen, the number of steps, and the seconds that they took.

    Without `keep_best` it takes every step, evaluates nothing, and returns the last network.
    """
    jf.random.seed(seed)
    rng = jf.random.default_rng(seed + 1)
    env = gym.make("CartPole-v1")
    net = network()
    target = copy.deepcopy(net)
    opt = optim.AdamW(net, lr=LEARNING_RATE)
    replay = ReplayBuffer(4)
    best, best_score, seconds = net, 0.0, 0.0

    state, _ = env.reset(seed=seed)
    with Progress(*Progress.get_default_columns()[:2], MofNCompleteColumn()) as progress:
        bar = progress.add_task("exploring", total=max_steps)
        for step in range(1, max_steps + 1):
            start = time.perf_counter()
            explore = rng.random() < max(MIN_EXPLORATION, 1 - step / EXPLORATION_STEPS)
            action = (rng.integers(2) if explore else best_action(net, state)).item()
            next_state, reward, terminated, truncated, _ = env.step(action)
            # A time limit is no failure, so the value of the next state still counts.
            replay.add(state, action, reward, next_state, not terminated)
            state = env.reset()[0] if terminated or truncated else next_state
            if step > WARM_UP:
                update(net, target, opt, replay.sample(rng))
            seconds += time.perf_counter() - start

            # A DQN forgets as readily as it learns, so keep the best, and stop at a perfect score.
            if keep_best and step % CHECK_EVERY == 0:
                score = greedy_return(net, episodes=10, seed=seed + step)
                if score == 500:  # Ten episodes can be luck.
                    score = greedy_return(net, episodes=100, seed=seed + step)
                if score > best_score:
                    best, best_score = copy.deepcopy(net), score
                progress.update(bar, completed=step, description=f"greedy return {score:5.1f}")
                if score == 500:
                    break
        progress.update(bar, completed=step, total=step)
    return best, step, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    parser.add_argument("--steps", type=int, default=200_000, help="at most; default: %(default)s")
    args = parser.parse_args()
    if not 0 <= args.seed < 2**63 or args.steps < 1:
        parser.error("--seed must be from 0 to 2**63 - 1, and --steps at least 1")

    net, steps, seconds = train(args.seed, args.steps)
    score = greedy_return(net, episodes=20, seed=args.seed + args.steps + 1)  # unseen episodes
    print(
        f"Greedy return {score:.1f} over 20 episodes, after {steps} steps at "
        f"{seconds / steps * 1e6:.0f} us per step ({jf.instruction_set()} kernels)"
    )


if __name__ == "__main__":
    main()
