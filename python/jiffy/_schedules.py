"""Learning rates as functions of the number of steps taken. `jiffy.optim` exports them."""

from __future__ import annotations

from jiffy import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any, TypeAlias

    Rate: TypeAlias = Callable[[_core.Array], _core.Array | float]


class Schedule:
    """Maps a step's number to a float, or an array of them to a float64 array."""

    def __init__(
        self, maker: Callable[..., Schedule], arguments: tuple[Any, ...], rate: Rate
    ) -> None:
        self._maker = maker
        self._arguments = arguments
        self._rate = rate

    def __call__(self, step: Any) -> Any:
        rate = self._rate(_core.asarray(step))
        return float(rate) if isinstance(step, int | float) else rate

    def __reduce__(self) -> tuple[Any, ...]:
        return self._maker, self._arguments

    def __repr__(self) -> str:
        return f"{self._maker.__name__}{self._arguments}"


def _built_in(maker: Callable[..., Schedule], *arguments: float) -> Schedule:
    rate = getattr(_core, f"_{maker.__name__}")(*arguments)
    return Schedule(maker, arguments, lambda step: _core._rate_at(rate, step))


def linear_schedule(init: float, end: float, steps: int) -> Schedule:
    """A line from `init` to `end` in `steps` steps, and then `end`."""
    return _built_in(linear_schedule, init, end, steps)


def cosine_decay(init: float, decay_steps: int, end: float = 0.0) -> Schedule:
    """Half a cosine from `init` to `end` in `decay_steps` steps, and then `end`."""
    return _built_in(cosine_decay, init, decay_steps, end)


def exponential_decay(init: float, decay_rate: float) -> Schedule:
    """`init * decay_rate**step`."""
    return _built_in(exponential_decay, init, decay_rate)


def step_decay(init: float, decay_rate: float, step_size: int) -> Schedule:
    """`init * decay_rate ** (step // step_size)`."""
    return _built_in(step_decay, init, decay_rate, step_size)


def _part(operation: str, schedule: Rate | float) -> Callable[[_core.Array, int], _core.Array]:
    """A schedule or a constant, as a function of the step and of the step at which it starts."""
    if not callable(schedule) and not isinstance(schedule, int | float):
        raise TypeError(f"{operation}: expected a schedule or a number, got {schedule!r}")
    rate = schedule if callable(schedule) else linear_schedule(schedule, schedule, 1)
    return lambda step, start: _core.asarray(rate(_core.maximum(step - start, 0)), _core.float64)


def _check_step(operation: str, name: str, value: int, least: int) -> None:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{operation}: {name} must be an integer, got {value!r}")
    if value < least:
        raise ValueError(f"{operation}: {name} must be at least {least}, got {value}")


def join_schedules(schedules: Iterable[Rate | float], boundaries: Iterable[int]) -> Schedule:
    """Each schedule, or number, after the first starts from its own step 0 at its boundary."""
    schedules, boundaries = tuple(schedules), tuple(boundaries)
    if len(schedules) != len(boundaries) + 1:
        raise ValueError(
            "join_schedules: expected one more schedule than boundaries, "
            f"got {len(schedules)} and {len(boundaries)}"
        )
    for before, boundary in zip((0, *boundaries), boundaries, strict=False):
        _check_step("join_schedules", "the next boundary", boundary, before)
    first, *rest = (_part("join_schedules", schedule) for schedule in schedules)

    def rate(step: _core.Array) -> _core.Array:
        result = first(step, 0)
        for part, boundary in zip(rest, boundaries, strict=True):
            result = _core.where(step < boundary, result, part(step, boundary))
        return result

    return Schedule(join_schedules, (schedules, boundaries), rate)


def warmup_schedule(schedule: Rate | float, steps: int, init: float = 0.0) -> Schedule:
    """A line from `init` to the start of `schedule`, or to a number, and then that."""
    _check_step("warmup_schedule", "steps", steps, 0)
    if not 0 <= init < float("inf"):
        raise ValueError(f"warmup_schedule: init must be finite and at least 0, got {init}")
    after = _part("warmup_schedule", schedule)
    progress = linear_schedule(0 if steps else 1, 1, steps or 1)._rate

    def rate(step: _core.Array) -> _core.Array:
        share = progress(step)
        return after(step, steps) * share + init * (1 - share)

    return Schedule(warmup_schedule, (schedule, steps, init), rate)


# Pickles then name the public home, so this file is free to move.
for _maker in (
    cosine_decay,
    exponential_decay,
    join_schedules,
    linear_schedule,
    step_decay,
    warmup_schedule,
):
    _maker.__module__ = "jiffy.optim"
