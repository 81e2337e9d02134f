"""Times the DQN, PPO and SAC examples beside Stable-Baselines3, from process start to exit.

Both sides get the examples' settings, and their work is counted and compared. The status is 1 if it
differs. Needs the `examples` extra, and `pip install stable-baselines3`.
"""

import argparse
import importlib
import importlib.metadata
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "examples"))

ENVIRONMENTS = {"dqn": "CartPole-v1", "ppo": "CartPole-v1", "sac": "Pendulum-v1"}
STEPS = {"dqn": 20_000, "ppo": 40_960, "sac": 6_000}  # enough for each agent to learn
EPISODES = 100
THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def settings_of(algorithm: str) -> dict[str, float]:
    """The example's constants, which Stable-Baselines3 is given too."""
    example = importlib.import_module(algorithm)
    return {name: value for name, value in vars(example).items() if name.isupper()}


def run(side: str, algorithm: str, steps: int, seed: int, threads: int | None = None) -> dict:
    """Trains in a new process. Returns its report, and the seconds from its start to its exit."""
    variables = os.environ | (dict.fromkeys(THREAD_LIMITS, str(threads)) if threads else {})
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        job = {
            "side": side,
            "algorithm": algorithm,
            "environment": ENVIRONMENTS[algorithm],
            "settings": settings_of(algorithm),
            "steps": steps,
            "seed": seed,
            "report": str(report),
        }
        command = [sys.executable, HERE / "versus_sb3_worker.py", json.dumps(job)]
        start = time.perf_counter()
        process = subprocess.run(command, env=variables, capture_output=True, text=True)
        seconds = time.perf_counter() - start
        if process.returncode != 0:
            sys.exit(f"{algorithm} on {side} ended with {process.returncode}:\n{process.stderr}")
        return json.loads(report.read_text()) | {"total": seconds, "threads": threads}


def greedy_return(algorithm: str, weights: list, seed: int) -> float:
    """Either side's trained policy, played by the example's own code on the same episodes."""
    import jiffy as jf
    from jiffy import nn

    example = importlib.import_module(algorithm)
    if algorithm == "dqn":
        model = policy = example.network()
    elif algorithm == "ppo":
        model = example.Agent()
        policy = model.actor
    else:
        model = example.Actor()
        policy = model.body
    layers = [layer for layer in policy if isinstance(layer, nn.Linear)]
    for layer, (weight, bias) in zip(layers, weights, strict=True):
        layer.weight[...], layer.bias[...] = jf.array(weight), jf.array(bias)
    return example.greedy_return(model, EPISODES, seed + 1)


def described(work: dict) -> str:
    batches = " and ".join(f"{count:,} batches of {size}" for size, count in work["batches"])
    optimisers = ", ".join(f"{steps:,} on {size:,}" for size, steps in work["optimisers"])
    return (
        f"{work['environment_steps']:,} environment steps, {batches or 'no batches'}; "
        f"gradient steps: {optimisers} parameters"
    )


def compare(algorithm: str, steps: int, seed: int, thread_counts: list[int]) -> bool:
    """Prints one algorithm's results, and returns whether all the runs did the same work."""
    print(f"\n{algorithm.upper()} on {ENVIRONMENTS[algorithm]}")
    print(f"  {'':30}{'start to exit':>14}{'training':>11}{'return':>9}", flush=True)
    reports = []
    for threads in [None, *thread_counts]:
        report = run("sb3" if threads else "jiffy", algorithm, steps, seed, threads)
        score = greedy_return(algorithm, report["weights"], seed)
        title = f"Stable-Baselines3, {threads} thread{'s' * (threads != 1)}" if threads else "Jiffy"
        times = f"{report['total']:12.2f} s{report['training']:9.2f} s"
        print(f"  {title:30}{times}{score:9.1f}", flush=True)
        reports.append(report | {"title": title})

    ours, *theirs = reports
    if any(report["work"] != ours["work"] for report in theirs):
        print("  The work differs, so the times cannot be compared:")
        for report in reports:
            print(f"    {report['title']}: {described(report['work'])}")
        return False
    total, training = (ours[key] / min(x[key] for x in theirs) for key in ("total", "training"))
    print(f"  {'Jiffy over the best of those':30}{total:12.3f}  {training:9.3f}")
    print(f"  Each did {described(ours['work'])}")
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("algorithms", nargs="*", metavar="dqn|ppo|sac", help="default: all")
    defaults = ", ".join(f"{steps} for {name}" for name, steps in STEPS.items())
    parser.add_argument("--steps", type=int, help=f"environment steps; default: {defaults}")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    parser.add_argument(
        "--threads",
        type=int,
        action="append",
        help="a thread count to try for Stable-Baselines3, once for each; default: 1, and all CPUs",
    )
    args = parser.parse_args()
    if unknown := set(args.algorithms) - set(STEPS):
        parser.error(f"no algorithm {min(unknown)!r}; choose from {', '.join(STEPS)}")
    if not 0 <= args.seed < 2**32:
        parser.error("--seed must be from 0 to 2**32 - 1")
    if (args.steps is not None and args.steps < 1) or min(args.threads or [1]) < 1:
        parser.error("--steps and --threads must be at least 1")
    packages = ("gymnasium", "rich", "stable_baselines3")
    if missing := [name for name in packages if importlib.util.find_spec(name) is None]:
        parser.error(f"first run: pip install {' '.join(missing).replace('_', '-')}")

    import jiffy as jf

    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    peers = ("stable-baselines3", "torch", "gymnasium")
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in peers)
    print(f"Jiffy {jf.__version__} ({jf.instruction_set()}), {versions}; {cpus} CPUs", flush=True)
    for side in ("jiffy", "sb3"):  # Untimed, so that both find their files cached.
        run(side, "dqn", 1, args.seed)
    thread_counts = sorted(set(args.threads or [1, cpus or 1]))
    agreements = [
        compare(algorithm, args.steps or STEPS[algorithm], args.seed, thread_counts)
        for algorithm in dict.fromkeys(args.algorithms or STEPS)
    ]
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
