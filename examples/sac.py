"""Trains a soft actor-critic to swing up and hold a pendulum, and reports its return.

Needs the `examples` extra: Gymnasium and rich.
"""

import argparse
import copy
import math
import time

import gymnasium as gym
import numpy as np
from rich.progress import MofNCompleteColumn, Progress

import jiffy as jf
from jiffy import nn, optim
from jiffy.distributions import Normal

OBSERVATIONS = 3
ACTIONS = 1
MAX_TORQUE = 2.0  # The networks' actions are from -1 to 1.
HIDDEN = 64
BATCH = 256
CAPACITY = 100_000
GAMMA = 0.99
LEARNING_RATE = 1e-3
TAU = 0.005  # how far the target critics move towards the trained ones at each step
WARM_UP = 100  # random steps before the first update
TARGET_ENTROPY = -ACTIONS


class ReplayBuffer:
    """The latest transitions: states, actions, rewards, next states, and whether those live on."""

    def __init__(self) -> None:
        shapes = [(OBSERVATIONS,), (ACTIONS,), (), (OBSERVATIONS,), ()]
        self.fields = [jf.empty((CAPACITY, *shape)) for shape in shapes]
        self.count = 0

    def add(self, *transition: object) -> None:
        for field, value in zip(self.fields, transition, strict=True):
            field[self.count % CAPACITY] = value
        self.count += 1

    def sample(self, rng: jf.random.Generator) -> list[jf.Array]:
        rows = rng.integers(min(self.count, CAPACITY), size=BATCH)
        return [field[rows] for field in self.fields]


def network(inputs: int, outputs: int) -> nn.Sequential:
    hidden = [nn.Linear(inputs, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(HIDDEN, outputs))


class Actor(nn.Module):
    """A normal distribution for each state, whose draws are squashed by tanh."""

    def __init__(self) -> None:
        self.body = network(OBSERVATIONS, 2 * ACTIONS)

    def forward(self, states: jf.Array) -> Normal:
        outputs = self.body(states)
        return Normal(outputs[..., :ACTIONS], jf.exp(outputs[..., ACTIONS:].clip(-20, 2)))

    def sample(self, states: jf.Array, rng: jf.random.Generator) -> tuple[jf.Array, jf.Array]:
        """Actions, and their log-probabilities."""
        normal = self(states)
        draws = normal.rsample(rng=rng)
        # This is log(1 - tanh(draws)**2), in a form that stays finite where tanh saturates.
        log_slope = 2 * (math.log(2) - jf.logaddexp(draws, -draws))
        return jf.tanh(draws), (normal.log_prob(draws) - log_slope).sum(axis=-1)


class Critics(nn.Module):
    """Two estimates of an action's value. Trusting the lower one curbs optimism."""

    def __init__(self) -> None:
        self.twins = [network(OBSERVATIONS + ACTIONS, 1) for _ in range(2)]

    def forward(self, states: jf.Array, actions: jf.Array) -> list[jf.Array]:
        inputs = jf.concatenate([states, actions], axis=-1)
        return [twin(inputs)[..., 0] for twin in self.twins]


class Agent:
    def __init__(self, rng: jf.random.Generator) -> None:
        self.rng = rng
        self.actor = Actor()
        self.critics = Critics()
        self.targets = copy.deepcopy(self.critics)
        self.log_temperature = jf.zeros(())  # the price of entropy, which is learnt too
        self.actor_opt = optim.Adam(self.actor, lr=LEARNING_RATE)
        self.critics_opt = optim.Adam(self.critics, lr=LEARNING_RATE)
        self.temperature_opt = optim.Adam(self.log_temperature, lr=LEARNING_RATE)


@jf.compile  # The same results, replayed as one call with no Python inside.
def update(agent: Agent, batch: list[jf.Array]) -> None:
    states, actions, rewards, next_states, alive = batch
    temperature = jf.exp(agent.log_temperature)
    next_actions, next_log_probs = agent.actor.sample(next_states, agent.rng)
    ahead = jf.minimum(*agent.targets(next_states, next_actions)) - temperature * next_log_probs
    goal = rewards + GAMMA * alive * ahead

    def critics_loss(critics: Critics) -> jf.Array:
        first, second = critics(states, actions)
        return 0.5 * (nn.mse_loss(first, goal) + nn.mse_loss(second, goal))

    def actor_loss(actor: Actor) -> tuple[jf.Array, jf.Array]:
        chosen, log_probs = actor.sample(states, agent.rng)
        entropy = -log_probs.mean()
        return -jf.minimum(*agent.critics(states, chosen)).mean() - temperature * entropy, entropy

    agent.critics_opt.step(jf.grad(critics_loss)(agent.critics))
    grads, entropy = jf.grad(actor_loss, has_aux=True)(agent.actor)
    agent.actor_opt.step(grads)
    agent.temperature_opt.step(entropy - TARGET_ENTROPY)  # Too much entropy lowers its price.
    optim.polyak(agent.targets, agent.critics, TAU)


@jf.compile
def sampled_action(actor: Actor, state: jf.Array, rng: jf.random.Generator) -> jf.Array:
    return jf.tanh(actor(state).sample(rng=rng))


@jf.compile
def best_action(actor: Actor, state: jf.Array) -> jf.Array:
    return jf.tanh(actor(state).mode)


def greedy_return(actor: Actor, episodes: int, seed: int) -> float:
    """The mean return without exploration, on an environment of its own."""
    env = gym.make("Pendulum-v1")
    total = 0.0
    for episode in range(episodes):
        state, _ = env.reset(seed=seed if episode == 0 else None)
        terminated = truncated = False
        while not (terminated or truncated):
            torque = np.asarray(MAX_TORQUE * best_action(actor, state))
            state, reward, terminated, truncated, _ = env.step(torque)
            total += float(reward)
    return total / episodes


def train(seed: int, steps: int) -> tuple[Actor, float]:
    """Returns the actor, and the seconds that the steps took."""
    jf.random.seed(seed)
    rng = jf.random.default_rng(seed + 1)
    env = gym.make("Pendulum-v1")
    agent = Agent(rng)
    replay = ReplayBuffer()

    start = time.perf_counter()
    state, _ = env.reset(seed=seed)
    score = 0.0
    with Progress(*Progress.get_default_columns()[:2], MofNCompleteColumn()) as progress:
        bar = progress.add_task("exploring", total=steps)
        for step in range(1, steps + 1):
            if step > WARM_UP:
                action = sampled_action(agent.actor, state, rng)
            else:
                action = rng.uniform(-1, 1, ACTIONS)
            next_state, reward, terminated, truncated, _ = env.step(np.asarray(MAX_TORQUE * action))
            # A time limit is no failure, so the value of the next state still counts.
            replay.add(state, action, reward, next_state, not terminated)
            state = next_state
            score += reward
            if terminated or truncated:
                progress.update(bar, completed=step, description=f"return {score:7.1f}")
                state, score = env.reset()[0], 0.0
            if step > WARM_UP:
                update(agent, replay.sample(rng))
        progress.update(bar, completed=steps)
    return agent.actor, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    parser.add_argument("--steps", type=int, default=10_000, help="default: %(default)s")
    args = parser.parse_args()
    if not 0 <= args.seed < 2**63 or args.steps < 1:
        parser.error("--seed must be from 0 to 2**63 - 1, and --steps at least 1")

    actor, seconds = train(args.seed, args.steps)
    score = greedy_return(actor, episodes=100, seed=args.seed + 1)  # unseen episodes
    print(
        f"Greedy return {score:.1f} over 100 episodes, after {args.steps} steps at "
        f"{seconds / args.steps * 1e6:.0f} us per step ({jf.instruction_set()} kernels)"
    )


if __name__ == "__main__":
    main()
