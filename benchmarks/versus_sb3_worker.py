"""One timed process of versus_sb3.py. It imports one side alone, trains, and writes a report.

The work is observed, not derived from the settings: environment steps and batches as they pass, and
gradient steps from the optimisers' own counters. Nothing is evaluated here.
"""

import collections
import importlib
import json
import sys
import time
from pathlib import Path

import gymnasium as gym

environments = []
batches = collections.Counter()  # by size


class CountedSteps(gym.Wrapper):
    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.steps = 0
        environments.append(self)

    def step(self, action):
        self.steps += 1
        return self.env.step(action)


def train_jiffy(job: dict) -> tuple[float, list, list]:
    """Returns the seconds, each optimiser's parameters and steps, and the policy's layers."""
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples"))
    example = importlib.import_module(job["algorithm"])
    from jiffy import nn, optim, tree

    optimisers = []

    def noted(make):
        def make_and_note(model, **options):
            optimisers.append((model, make(model, **options)))
            return optimisers[-1][1]

        return make_and_note

    def counted_update(*arguments, update=example.update):
        batches[len(arguments[-1][0])] += 1
        update(*arguments)

    optim.Adam, optim.AdamW = noted(optim.Adam), noted(optim.AdamW)
    example.update = counted_update
    options = {"keep_best": False} if job["algorithm"] == "dqn" else {}

    start = time.perf_counter()
    model = example.train(job["seed"], job["steps"], **options)[0]
    seconds = time.perf_counter() - start

    counts = [
        (sum(leaf.size for leaf in tree.leaves(trained)), opt.steps) for trained, opt in optimisers
    ]
    policy = model.actor if job["algorithm"] == "ppo" else model
    layers = [layer for layer in policy.modules() if isinstance(layer, nn.Linear)]
    return seconds, counts, [(layer.weight.tolist(), layer.bias.tolist()) for layer in layers]


def sb3_options(algorithm: str, settings: dict, steps: int) -> dict:
    """The example's settings, by Stable-Baselines3's names."""
    import torch

    policy = {"net_arch": [settings["HIDDEN"]] * 2, "optimizer_kwargs": {"fused": True}}
    options = {
        "learning_rate": settings["LEARNING_RATE"],
        "batch_size": settings["BATCH"],
        "gamma": settings["GAMMA"],
        "policy_kwargs": policy,
    }
    if algorithm == "ppo":
        policy["optimizer_kwargs"]["eps"] = settings["ADAM_EPS"]
        return options | {
            "n_steps": settings["ROLLOUT"],
            "n_epochs": settings["EPOCHS"],
            "gae_lambda": settings["LAMBDA"],
            "clip_range": settings["CLIP"],
            "vf_coef": settings["VALUE_WEIGHT"],
            "ent_coef": settings["ENTROPY_WEIGHT"],
            "max_grad_norm": settings["MAX_GRAD_NORM"],
        }
    options |= {
        "buffer_size": settings["CAPACITY"],
        "learning_starts": settings["WARM_UP"],
        "tau": settings["TAU"],
        "train_freq": 1,
        "gradient_steps": 1,
        "target_update_interval": 1,
    }
    if algorithm == "sac":
        return options | {"target_entropy": settings["TARGET_ENTROPY"]}
    policy["optimizer_class"] = torch.optim.AdamW
    floor = settings["MIN_EXPLORATION"]
    return options | {
        "exploration_final_eps": floor,
        "exploration_fraction": settings["EXPLORATION_STEPS"] * (1 - floor) / steps,
    }


def train_sb3(job: dict) -> tuple[float, list, list]:
    """Returns the same as `train_jiffy`."""
    import stable_baselines3
    import torch
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.vec_env import DummyVecEnv

    # All that makes it faster is done: besides fused optimisers, no checks of distributions'
    # arguments, no Monitor around the environment, and a logger that writes nothing.
    torch.distributions.Distribution.set_default_validate_args(False)
    algorithm = job["algorithm"]
    model = getattr(stable_baselines3, algorithm.upper())(
        "MlpPolicy",
        DummyVecEnv([lambda: gym.make(job["environment"])]),
        seed=job["seed"],
        device="cpu",
        **sb3_options(algorithm, job["settings"], job["steps"]),
    )
    model.set_logger(Logger(None, []))
    if algorithm == "dqn":
        # It has no option for this, and the example does not clip.
        torch.nn.utils.clip_grad_norm_ = lambda parameters, max_norm: None
        optimisers, policy = [model.policy.optimizer], [*model.q_net.q_net]
    elif algorithm == "ppo":
        optimisers = [model.policy.optimizer]
        policy = [*model.policy.mlp_extractor.policy_net, model.policy.action_net]
    else:
        rate = job["settings"]["LEARNING_RATE"]
        model.ent_coef_optimizer = torch.optim.Adam([model.log_ent_coef], rate, fused=True)
        optimisers = [model.actor.optimizer, model.critic.optimizer, model.ent_coef_optimizer]
        policy = [*model.actor.latent_pi, model.actor.mu, model.actor.log_std]

    buffer = model.rollout_buffer if algorithm == "ppo" else model.replay_buffer

    def counted_samples(rows, env=None, get_samples=buffer._get_samples):
        batches[len(rows)] += 1
        return get_samples(rows, env)

    buffer._get_samples = counted_samples

    start = time.perf_counter()
    model.learn(job["steps"], log_interval=None)
    seconds = time.perf_counter() - start

    counts = []
    for opt in optimisers:
        parameters = opt.param_groups[0]["params"]
        steps = min(int(opt.state[parameter].get("step", 0)) for parameter in parameters)
        counts.append((sum(parameter.numel() for parameter in parameters), steps))
    layers = [layer for layer in policy if isinstance(layer, torch.nn.Linear)]
    weights = [(layer.weight.tolist(), layer.bias.tolist()) for layer in layers]
    if algorithm == "sac":  # The example has both heads in one layer.
        weights[-2:] = [[mean + log_std for mean, log_std in zip(*weights[-2:], strict=True)]]
    return seconds, counts, weights


def main() -> None:
    job = json.loads(sys.argv[1])
    gym.make = lambda name, make=gym.make: CountedSteps(make(name))
    seconds, optimisers, weights = (train_jiffy if job["side"] == "jiffy" else train_sb3)(job)
    work = {
        "environment_steps": sum(env.steps for env in environments),
        "batches": sorted(batches.items()),
        "optimisers": sorted(optimisers, reverse=True),
    }
    report = {"training": seconds, "work": work, "weights": weights}
    Path(job["report"]).write_text(json.dumps(report))


if __name__ == "__main__":
    main()
