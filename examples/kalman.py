"""Fits a Kalman filter's two noise levels to a track, by the gradient of its likelihood."""

import argparse
import time

import jiffy as jf
from jiffy import optim

# A point on a plane that is pushed about at random. Its position is measured, and its speed is not.
MOTION = jf.eye(4, dtype=jf.float64) + 0.1 * jf.eye(4, k=2, dtype=jf.float64)
SENSOR = jf.eye(2, 4, dtype=jf.float64)
PUSHED = jf.array([0, 0, 1, 1], jf.float64)
TRUE_NOISE = (0.3, 0.5)  # the standard deviations of a push, and of a measurement's error
UPDATES = 300


@jf.compile
def simulate(rng: jf.random.Generator, length: int) -> jf.Array:
    def step(state: jf.Array, _: None) -> tuple[jf.Array, jf.Array]:
        state = MOTION @ state + TRUE_NOISE[0] * PUSHED * rng.normal(size=4)
        return state, SENSOR @ state + TRUE_NOISE[1] * rng.normal(size=2)

    return jf.scan(step, jf.zeros(4, jf.float64), None, length=length)[1]


def surprise(log_noise: jf.Array, track: jf.Array) -> jf.Array:
    """The negative log-likelihood of a measurement, on average and less a constant."""
    push, error = jf.exp(2 * log_noise)
    pushes, errors = jf.diag(push * PUSHED), error * jf.eye(2)

    def step(belief: tuple[jf.Array, jf.Array], seen: jf.Array) -> tuple[object, jf.Array]:
        mean, covariance = belief
        mean, covariance = MOTION @ mean, MOTION @ covariance @ MOTION.T + pushes
        miss, spread = seen - SENSOR @ mean, SENSOR @ covariance @ SENSOR.T + errors
        precision = jf.linalg.inv(spread)
        gain = covariance @ SENSOR.T @ precision
        belief = mean + gain @ miss, covariance - gain @ spread @ gain.T
        return belief, (miss @ precision @ miss + jf.log(jf.linalg.det(spread))) / 2

    return jf.scan(step, (jf.zeros(4, jf.float64), jf.eye(4, dtype=jf.float64)), track)[1].mean()


def fit(track: jf.Array) -> jf.Array:
    log_noise = jf.zeros(2, jf.float64)
    optimizer = optim.Adam([log_noise], lr=0.05)

    @jf.compile
    def update() -> None:
        optimizer.step([jf.grad(surprise)(log_noise, track)])

    for _ in range(UPDATES):
        update()
    return jf.exp(log_noise)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    parser.add_argument("--length", type=int, default=5000, help="default: %(default)s")
    args = parser.parse_args()
    if not 0 <= args.seed < 2**63 or args.length < 1:
        parser.error("--seed must be from 0 to 2**63 - 1, and --length at least 1")

    track = simulate(jf.random.default_rng(args.seed), args.length)
    start = time.perf_counter()
    push, error = fit(track).tolist()
    seconds = time.perf_counter() - start
    print(f"Pushes of {push:.3f} and errors of {error:.3f}, where the truth is {TRUE_NOISE}")
    print(f"{UPDATES} gradients through {args.length} steps each took {seconds:.2f} s")


if __name__ == "__main__":
    main()
