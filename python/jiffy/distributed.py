"""Data-parallel training over MPI. Start a script with `mpiexec -n 2 python train.py`.

Without a launcher the world is this one process, and mpi4py is not needed.
"""

from __future__ import annotations

from jiffy import _core, _mpi

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    _Tree = TypeVar("_Tree")

__all__ = ["average", "barrier", "broadcast", "rank", "world_size"]

# Joining at import means that an error at any later time ends the whole job.
_ranks = _mpi.join()

# The ops behind `average` and `broadcast` call these.
_sum = _ranks.sum
_send_from = _ranks.send_from


def rank() -> int:
    """This process's number, from 0."""
    return _ranks.rank


def world_size() -> int:
    """How many processes there are."""
    return _ranks.size


def average(tree: _Tree) -> _Tree:
    """Returns a new tree with each leaf's mean over the ranks.

    The leaves are arrays or numbers: gradients, and a loss beside them. Every rank must call it,
    with the same shapes and dtypes. Integers give float64. A gradient is unused only if it is on
    every rank.
    """
    mean: _Tree = _core._average(tree, _ranks.size)
    return mean


def broadcast(model: Any, root: int = 0) -> None:
    """Overwrites, in place, all that `model` holds with what rank `root` has.

    `model` is a Module, an optimiser or an array, or a list, tuple or dict of them. Buffers and
    frozen parameters are included. Generators are not, so that ranks go on drawing differently.
    """
    from jiffy._run_state import Slots

    if not 0 <= root < _ranks.size:
        raise ValueError(
            f"distributed.broadcast: root must be from 0 to {_ranks.size - 1}, got {root}"
        )
    slots = Slots("distributed.broadcast", model, with_generators=False)
    if _ranks.size == 1:
        _core._make_parameters(slots.arrays)
        _core._broadcast(list(slots.arrays.values()), root, 1)
        return
    slots.add_held_optimizers()
    coming: set[str] = set()
    if names := sorted(slots.optional_names()):  # The root may have loaded state that we lack.
        has = _core.array([name in slots.arrays for name in names])
        _core._broadcast([has], root, _ranks.size)
        coming = {name for name, is_coming in zip(names, has.tolist(), strict=True) if is_coming}
    finish = slots.expect(coming)
    _core._broadcast([slots.arrays[name] for name in sorted(slots.arrays)], root, _ranks.size)
    finish()


def barrier() -> None:
    """Waits until every rank has called it, as after rank 0 has written a file."""
    _core._average((), _ranks.size)


del annotations, TYPE_CHECKING  # Whatever has no underscore is public.
