"""The PPO and SAC examples."""

import importlib
import re
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_distributed import succeed

import jiffy as jf

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


@pytest.fixture
def outcomes(monkeypatch):
    """Cuts episodes off after 5 steps, and gathers the state that each step led to."""
    seen = []

    class Recorded(gym.Wrapper):
        def step(self, action):
            result = self.env.step(action)
            seen.append(result[0])
            return result

    make = gym.make
    monkeypatch.setattr(gym, "make", lambda name: Recorded(make(name, max_episode_steps=5)))
    return seen


# Untrained, they score about 10 and -1300.
@pytest.mark.unsanitized  # It would take minutes.
@pytest.mark.parametrize(("name", "steps", "least"), [("ppo", 10_240, 150), ("sac", 5_000, -700)])
def test_it_learns(name, steps, least, example, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, "--steps", str(steps)])
    example(name).main()
    closing = capsys.readouterr().out.splitlines()[-1]
    assert float(re.fullmatch(r"Greedy return (\S+) .* us per step .*", closing)[1]) > least


def test_advantages_stop_at_an_episodes_end(example):
    ppo = example("ppo")
    terminated, truncated = jf.arange(5) == 1, jf.arange(5) == 3
    got = ppo.advantages_of(jf.ones(5), jf.full(5, 3.0), jf.full(5, 10.0), terminated, truncated)
    alive, dead, decay = 1 + 10 * ppo.GAMMA - 3, 1 - 3, ppo.GAMMA * ppo.LAMBDA
    assert_allclose(got, [alive + decay * dead, dead, alive + decay * alive, alive, alive], 1e-6)


def test_ppo_values_the_state_that_a_time_limit_cut_off(example, outcomes):
    ppo = example("ppo")
    jf.random.seed(0)
    agent = ppo.Agent()
    *_, goals = ppo.Player(jf.random.default_rng(1)).rollout(agent)
    expected = 1 + ppo.GAMMA * agent.value(jf.array(outcomes[4::5]))
    assert_allclose(goals[4::5], expected, atol=1e-5)


def test_sac_stores_the_state_that_a_time_limit_cut_off(example, outcomes, monkeypatch):
    sac = example("sac")
    replay = sac.ReplayBuffer()
    monkeypatch.setattr(sac, "ReplayBuffer", lambda: replay)
    sac.train(0, 12)
    states, _, _, next_states, alive = (field[:12] for field in replay.fields)
    assert_array_equal(next_states, outcomes)
    assert_array_equal(alive, np.ones(12))
    follows = (states[1:] == next_states[:-1]).all(axis=1)
    assert jf.nonzero(~follows)[0].tolist() == [4, 9]


def test_ppo_ranks_play_apart_and_learn_together(tmp_path):
    succeed(f"""
        sys.path.insert(0, {str(EXAMPLES)!r})
        import ppo
        rollout, played = ppo.Player.rollout, []
        ppo.Player.rollout = lambda *arguments: played.append(rollout(*arguments)) or played[-1]
        ppo.ROLLOUT, ppo.EPOCHS = 512, 2
        agent, _, _ = ppo.train(0, 1024)
        weights = jf.concatenate([x.reshape(-1) for x in agent.parameters()])
        jf.savez({str(tmp_path)!r} + f"/{{rank}}.npz", weights=weights, states=played[0][0])
    """)
    first, second = (np.load(tmp_path / f"{rank}.npz") for rank in range(2))
    assert_array_equal(first["weights"], second["weights"])
    assert first["weights"][-1] != 0  # the critic's last bias, which starts at 0
    assert (first["states"] != second["states"]).all()
