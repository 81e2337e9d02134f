"""Trains a policy to balance CartPole by proximal policy optimisation, and reports its return.

Needs the `examples` extra: Gymnasium and rich. With the `mpi` extra it also runs on several ranks,
each with an environment of its own: mpiexec -n 2 python examples/ppo.py
"""

import argparse
import collections
import math
import statistics
import time

import gymnasium as gym
from rich.progress import MofNCompleteColumn, Progress

import jiffy as jf
from jiffy import distributed, nn, optim
from jiffy.distributions import Categorical

HIDDEN = 64
ROLLOUT = 2_048  # steps that each rank takes between rounds of updates
EPOCHS = 10  # passes over a rollout
BATCH = 64  # on each rank
GAMMA = 0.99
LAMBDA = 0.95  # how far ahead an advantage trusts rewards rather than the critic
CLIP = 0.2  # how far a round may change an action's probability, as a fraction
VALUE_WEIGHT = 0.5
ENTROPY_WEIGHT = 0.01
LEARNING_RATE = 3e-4
ADAM_EPS = 1e-5
MAX_GRAD_NORM = 0.5


def linear(inputs: int, outputs: int, gain: float = math.sqrt(2)) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    layer.bias[...] = 0
    return layer


def network(outputs: int, gain: float) -> nn.Sequential:
    hidden = [linear(4, HIDDEN), nn.Tanh(), linear(HIDDEN, HIDDEN), nn.Tanh()]
    return nn.Sequential(*hidden, linear(HIDDEN, outputs, gain))


class Agent(nn.Module):
    def __init__(self) -> None:
        self.actor = network(2, gain=0.01)  # so that both actions start equally likely
        self.critic = network(1, gain=1.0)

    def policy(self, states: jf.Array) -> Categorical:
        return Categorical(logits=self.actor(states))

    def value(self, states: jf.Array) -> jf.Array:
        return self.critic(states)[..., 0]


@jf.compile  # The same results, replayed as one call with no Python inside.
def sampled_action(agent: Agent, state: jf.Array, rng: jf.random.Generator) -> jf.Array:
    return agent.policy(state).sample(rng=rng)


@jf.compile
def best_action(agent: Agent, state: jf.Array) -> jf.Array:
    return agent.policy(state).mode


def advantages_of(
    rewards: jf.Array,
    values: jf.Array,
    next_values: jf.Array,
    terminated: jf.Array,
    truncated: jf.Array,
) -> jf.Array:
    """Generalised advantage estimates for consecutive steps.

    A time limit is no failure, so the value of the state that it cut off still counts. But the
    steps after it belong to another episode, as do those after a failure.
    """
    surprises = (rewards + GAMMA * jf.where(terminated, 0, next_values) - values).tolist()
    ends = (terminated | truncated).tolist()
    advantages, ahead = [], 0.0
    for surprise, is_end in zip(reversed(surprises), reversed(ends), strict=True):
        ahead = surprise if is_end else surprise + GAMMA * LAMBDA * ahead
        advantages.append(ahead)
    return jf.array(advantages[::-1])


class Player:
    """An environment, whose episodes run on from one rollout to the next."""

    def __init__(self, rng: jf.random.Generator) -> None:
        self.rng = rng
        self.env = gym.make("CartPole-v1")
        self.state, _ = self.env.reset(seed=rng.integers(2**31).item())
        self.score = 0.0
        self.scores = collections.deque(maxlen=10)  # of the latest episodes

    def rollout(self, agent: Agent) -> list[jf.Array]:
        """States, actions, their log-probabilities, advantages, and the critic's goals."""
        steps = []
        for _ in range(ROLLOUT):
            action = sampled_action(agent, self.state, self.rng).item()
            next_state, reward, terminated, truncated, _ = self.env.step(action)
            steps.append((self.state, action, reward, next_state, terminated, truncated))
            self.state = next_state
            self.score += reward
            if terminated or truncated:
                self.scores.append(self.score)
                self.state, self.score = self.env.reset()[0], 0.0

        states, actions, rewards, next_states, *ends = map(jf.array, zip(*steps, strict=True))
        values = agent.value(states)
        advantages = advantages_of(rewards, values, agent.value(next_states), *ends)
        log_probs = agent.policy(states).log_prob(actions)
        return [states, actions, log_probs, advantages, advantages + values]


def loss(agent: Agent, batch: list[jf.Array]) -> jf.Array:
    states, actions, old_log_probs, advantages, goals = batch
    advantages = (advantages - advantages.mean()) / (advantages.std(correction=1) + 1e-8)
    policy = agent.policy(states)
    ratio = jf.exp(policy.log_prob(actions) - old_log_probs)
    gain = jf.minimum(ratio * advantages, ratio.clip(1 - CLIP, 1 + CLIP) * advantages).mean()
    value_loss = nn.mse_loss(agent.value(states), goals)
    return VALUE_WEIGHT * value_loss - gain - ENTROPY_WEIGHT * policy.entropy().mean()


@jf.compile
def update(agent: Agent, opt: optim.Adam, batch: list[jf.Array]) -> None:
    grads = distributed.average(jf.grad(loss)(agent, batch))
    opt.step(optim.clip_grad_norm(grads, MAX_GRAD_NORM)[0])


def greedy_return(agent: Agent, episodes: int, seed: int) -> float:
    """The mean return of the likeliest actions, on an environment of its own."""
    env = gym.make("CartPole-v1")
    total = 0.0
    for episode in range(episodes):
        state, _ = env.reset(seed=seed if episode == 0 else None)
        terminated = truncated = False
        while not (terminated or truncated):
            state, reward, terminated, truncated, _ = env.step(best_action(agent, state).item())
            total += float(reward)
    return total / episodes


def train(seed: int, min_steps: int) -> tuple[Agent, int, float]:
    """Returns the agent, the steps of each rank in whole rollouts, and the seconds they took."""
    jf.random.seed(seed)
    rng = jf.random.default_rng(seed + 1).spawn(distributed.world_size())[distributed.rank()]
    agent = Agent()
    distributed.broadcast(agent)  # Equal weights and equal gradients keep the ranks in step.
    opt = optim.Adam(agent, lr=LEARNING_RATE, eps=ADAM_EPS)
    player = Player(rng)
    rounds = math.ceil(min_steps / ROLLOUT)

    start = time.perf_counter()
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn())
    with Progress(*columns, disable=distributed.rank() > 0) as progress:
        bar = progress.add_task("starting", total=rounds * ROLLOUT)
        for _ in range(rounds):
            rollout = player.rollout(agent)
            for _ in range(EPOCHS):
                for rows in rng.permutation(ROLLOUT).reshape(-1, BATCH):
                    update(agent, opt, [field[rows] for field in rollout])
            score = statistics.fmean(player.scores)
            progress.update(bar, advance=ROLLOUT, description=f"return {score:5.1f}")
    return agent, rounds * ROLLOUT, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    parser.add_argument(
        "--steps", type=int, default=51_200, help="on each rank; default: %(default)s"
    )
    args = parser.parse_args()
    if not 0 <= args.seed < 2**63 or args.steps < 1:
        parser.error("--seed must be from 0 to 2**63 - 1, and --steps at least 1")

    agent, steps, seconds = train(args.seed, args.steps)
    if distributed.rank() == 0:
        score = greedy_return(agent, episodes=100, seed=args.seed)
        ranks = distributed.world_size()
        print(
            f"Greedy return {score:.1f} over 100 episodes, after {steps} steps "
            + (f"on each of {ranks} ranks " if ranks > 1 else "")
            + f"at {seconds / steps * 1e6:.0f} us per step ({jf.instruction_set()} kernels)"
        )


if __name__ == "__main__":
    main()
