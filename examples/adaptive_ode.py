"""Solves Van der Pol's equation with adaptive steps, for many dampings at once, with gradients."""

import argparse
import time
from collections.abc import Callable

import jiffy as jf

END = 10.0
TOLERANCE = 1e-7

Field = Callable[[jf.Array], jf.Array]
State = tuple[jf.Array, jf.Array, jf.Array, jf.Array]


def solve(field: Field, y: jf.Array) -> tuple[jf.Array, jf.Array]:
    """The solution at END, by Bogacki and Shampine's method, and how many steps were tried."""

    def attempt(state: State) -> State:
        t, h, y, tries = state
        h = jf.minimum(h, END - t)
        a = field(y)
        b = field(y + h / 2 * a)
        c = field(y + 3 * h / 4 * b)
        proposal = y + h * (2 * a + 3 * b + 4 * c) / 9
        miss = h * (-5 * a + 6 * b + 8 * c - 9 * field(proposal)) / 72
        error = jf.stop_gradient(abs(miss).max()) / TOLERANCE
        t, y = jf.cond(error <= 1, lambda: (t + h, proposal), lambda: (t, y))
        return t, h * jf.clip(0.9 / jf.cbrt(error), 0.2, 5), y, tries + 1

    first = (jf.zeros((), y.dtype), jf.full((), 0.01, y.dtype), y, 0)
    return jf.while_loop(lambda state: state[0] < END, attempt, first)[2:]


def last_position(damping: jf.Array) -> tuple[jf.Array, jf.Array]:
    def field(y: jf.Array) -> jf.Array:
        return jf.stack([y[1], damping * (1 - y[0] * y[0]) * y[1] - y[0]])

    y, tries = solve(field, jf.array([2, 0], jf.float64))
    return y[0], tries


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=64, help="of dampings; default: %(default)s")
    args = parser.parse_args()
    if args.count < 1:
        parser.error("--count must be at least 1")

    dampings = jf.linspace(0, 5, args.count, dtype=jf.float64)
    sweep = jf.compile(jf.vmap(jf.value_and_grad(last_position, has_aux=True)))
    start = time.perf_counter()
    (positions, tries), slopes = sweep(dampings)
    seconds = time.perf_counter() - start

    print(f"damping  position at {END:g}  its derivative  steps")
    for i in range(0, args.count, max(args.count // 8, 1)):
        print(f"{dampings[i]:7.3f}  {positions[i]:14.6f}  {slopes[i]:14.6f}  {tries[i]:5}")
    print(f"{args.count} solutions and their derivatives took {seconds * 1e3:.0f} ms")


if __name__ == "__main__":
    main()
