"""Trains a small network for a million updates, and checks that speed and memory stay level.

Half of its inputs fall silent early on and units die, so moments and weights decay towards the
subnormals, which is what slows a long run down. It exits with 1 if the run slows or grows.
"""

import argparse
import resource
import sys
import time

import jiffy as jf
from jiffy import nn, optim

PARTS = 10
BLOCK = 100  # updates that are timed together
MOST_SLOWING = 1.25
MOST_GROWTH = 2**20  # bytes

OPTIMIZERS = {
    "sgd": lambda net, lr: optim.SGD(net, lr, momentum=0.9, weight_decay=0.1),
    "rmsprop": lambda net, lr: optim.RMSprop(net, lr, momentum=0.5, centered=True),
    "adam": lambda net, lr: optim.Adam(net, lr, weight_decay=1e-4),
    "adamw": lambda net, lr: optim.AdamW(net, lr, weight_decay=0.1),
}


def peak_memory() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def run(args: argparse.Namespace) -> list[tuple[float, int]]:
    """For each tenth of the run, the seconds of an update (5th percentile) and the peak memory."""
    jf.random.seed(0)
    rng = jf.random.default_rng(1)
    width = args.width
    net = nn.Sequential(
        nn.Linear(8, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1)
    )
    opt = OPTIMIZERS[args.optimizer](net, optim.cosine_decay(3e-3, args.updates, 1e-3))
    live_inputs = jf.ones(8)
    loss_and_grads = jf.value_and_grad(lambda net, x, y: nn.huber_loss(net(x)[:, 0], y))

    def update() -> jf.Array:
        x = rng.standard_normal((args.batch, 8)) * live_inputs
        loss, grads = loss_and_grads(net, x, jf.sin(x[:, 0]) * x[:, 1])
        opt.step(optim.clip_grad_norm(grads, 1.0)[0])
        return loss

    step = update if args.eager else jf.compile(update)
    parts = []
    print("  updates  us/update  peak MiB     loss")
    for _ in range(PARTS):
        times = []
        for _ in range(args.updates // (PARTS * BLOCK)):
            start = time.perf_counter()
            for _ in range(BLOCK):
                loss = step()
            times.append((time.perf_counter() - start) / BLOCK)
            live_inputs[4:] = 0
        seconds, memory = sorted(times)[len(times) // 20], peak_memory()
        parts.append((seconds, memory))
        print(f"{opt.steps:9} {seconds * 1e6:10.1f} {memory / 2**20:9.2f} {loss.item():8.4f}")
    return parts


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--updates", type=int, default=1_000_000, help="a multiple of 1000")
    parser.add_argument("--optimizer", choices=OPTIMIZERS, default="adamw", help="which to use")
    parser.add_argument("--width", type=int, default=64, help="of the two hidden layers")
    parser.add_argument("--batch", type=int, default=32, help="samples in an update")
    parser.add_argument("--eager", action="store_true", help="do not compile the update")
    args = parser.parse_args()
    if min(args.updates, args.width, args.batch) < 1 or args.updates % (PARTS * BLOCK):
        parser.error("the numbers must be positive, and --updates a multiple of 1000")

    times, memories = zip(*run(args), strict=True)
    # Other programs only ever add time, so compare the best of the first and of the last three.
    slowing, growth = min(times[-3:]) / min(times[:3]), memories[-1] - memories[0]
    print(f"The end takes {slowing:.2f} times as long as the start; memory grew by {growth} bytes")
    return int(slowing > MOST_SLOWING or growth > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
