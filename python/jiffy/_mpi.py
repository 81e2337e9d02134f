"""The processes of a job, and how one's failure reaches the others. Only this sees mpi4py."""

from __future__ import annotations

import atexit
import faulthandler
import os
import sys
import time

from jiffy import _core
from jiffy._launchers import Launch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A rank's children inherit the launcher's variables, and must not try to take its place. It tells
# them who it is.
_PARENT_VARIABLE = "_JIFFY_RANK"

_LONGEST_PIECE = 1 << 30  # bytes; before MPI 4 a count is a 32-bit integer


class Outsider:
    """A process that talks to no other: the only one, or the child of a rank."""

    def __init__(self, rank: int = 0, size: int = 1) -> None:
        self.rank = rank
        self.size = size

    def sum(self, memory: memoryview, itemsize: int, fingerprint: int) -> None:
        raise _child_error()

    def send_from(self, memory: memoryview, root: int, _: int) -> None:
        raise _child_error()


def _child_error() -> RuntimeError:
    return RuntimeError("jiffy.distributed: only a rank can communicate, not a child process of it")


class Member:
    """One of several ranks.

    An uncaught exception aborts the job. But nothing tells an exiting interpreter its status, so
    `sys.exit` cannot. Instead each rank says farewell with the number of operations that it took
    part in, and one that waits for a later operation raises.
    """

    def __init__(self, mpi: Any) -> None:
        self._mpi = mpi
        self._comm = mpi.COMM_WORLD.Dup()  # apart from the program's own messages
        self.rank: int = self._comm.Get_rank()
        self.size: int = self._comm.Get_size()
        self._pid = os.getpid()
        self._operations = 0
        self._farewell = memoryview(bytearray(16)).cast("q")  # a rank, and its operations
        self._farewells: list[tuple[int, int]] = []  # operations first
        self._listen()
        self._show_exception, sys.excepthook = sys.excepthook, self._abort
        atexit.register(self._leave)
        os.environ[_PARENT_VARIABLE] = f"{self._pid} {self.rank} {self.size}"
        self._share_cores()

    def sum(self, memory: memoryview, itemsize: int, fingerprint: int) -> None:
        """Adds up floats in place. The first two are ours, to check that the ranks agree."""
        values = memory.cast("d") if itemsize == 8 else memory.cast("f")
        # Small enough for their sums over thousands of ranks to be exact.
        marks = fingerprint % 2039, fingerprint % 2029
        values[0], values[1] = marks
        length = _LONGEST_PIECE // itemsize
        for start in range(0, len(values), length):
            self._begin()
            piece = values[start : start + length]
            self._wait(self._comm.Iallreduce(self._mpi.IN_PLACE, piece, self._mpi.SUM))
        if (values[0], values[1]) != (marks[0] * self.size, marks[1] * self.size):
            raise self._disagreement()

    def send_from(self, memory: memoryview, root: int, _: int) -> None:
        for start in range(0, len(memory), _LONGEST_PIECE):
            self._begin()
            self._wait(self._comm.Ibcast(memory[start : start + _LONGEST_PIECE], root))

    def _disagreement(self) -> ValueError:
        return ValueError(
            "jiffy.distributed: the ranks disagree. Each must make the same calls in the same "
            "order, with arrays of the same shapes and dtypes"
        )

    def _begin(self) -> None:
        if os.getpid() != self._pid:
            raise _child_error()
        self._operations += 1

    def _wait(self, request: Any) -> None:
        # MPI still holds the message's memory when this fails, so the job cannot go on.
        try:
            while True:
                if self._farewells and min(self._farewells)[0] < self._operations:
                    raise RuntimeError(
                        f"jiffy.distributed: rank {min(self._farewells)[1]} has exited, and "
                        f"rank {self.rank} is waiting for it"
                    )
                if self._mpi.Request.Waitany([request, self._listening]) == 0:
                    return
                self._take_farewell()
        except self._mpi.Exception as error:
            truncated = error.Get_error_class() == self._mpi.ERR_TRUNCATE
            self._fail(self._disagreement() if truncated else error)
        except BaseException as error:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        import traceback

        traceback.print_stack(sys._getframe(2))
        self._abort(type(error), error.with_traceback(None), None)

    def _listen(self) -> None:
        self._listening = self._mpi.Request()
        if len(self._farewells) < self.size - 1:
            self._listening = self._comm.Irecv(self._farewell, self._mpi.ANY_SOURCE)

    def _take_farewell(self) -> None:
        self._farewells.append((self._farewell[1], self._farewell[0]))
        self._listen()

    def _leave(self) -> None:
        if os.getpid() != self._pid or self._mpi.Is_finalized():
            return
        _flush()
        ours = memoryview(bytearray(16)).cast("q")
        ours[0], ours[1] = self.rank, self._operations
        sends = [self._comm.Isend(ours, other) for other in range(self.size) if other != self.rank]
        while len(self._farewells) < self.size - 1:
            if self._listening.Test():
                self._take_farewell()
            else:
                time.sleep(0.005)  # MPI's own wait would keep a core busy.
        self._mpi.Request.Waitall(sends)

    def _abort(self, kind: type[BaseException], error: BaseException, trace: Any) -> None:
        if os.getpid() != self._pid or self._mpi.Is_finalized():
            self._show_exception(kind, error, trace)
            return
        try:
            self._show_exception(kind, error, trace)
            print(f"jiffy.distributed: rank {self.rank} failed; ending the job", file=sys.stderr)
            _flush()
            time.sleep(0.1)  # A launcher drops the output that it has not yet passed on.
        finally:
            self._mpi.COMM_WORLD.Abort(1)

    def _share_cores(self) -> None:
        """Divides the cores among the ranks that may run on them."""
        if hasattr(os, "sched_getaffinity"):
            cores = os.sched_getaffinity(0)
        else:
            cores = set(range(os.cpu_count() or 1))
        machine = self._comm.Split_type(self._mpi.COMM_TYPE_SHARED)
        sharers = sum(not cores.isdisjoint(theirs) for theirs in machine.allgather(cores))
        machine.Free()
        if not os.environ.get("JIFFY_NUM_THREADS"):
            _core.set_num_threads(min(_core.get_num_threads(), max(1, len(cores) // sharers)))


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        if stream is not None and not stream.closed:
            stream.flush()


def _wait_for_every_rank_to_import_jiffy_distributed(launch: Launch) -> Any:
    """Starts MPI. MPICH waits for ever for a rank that failed earlier, so there is a time limit.

    MPI keeps Python's lock meanwhile, which leaves only faulthandler to end the wait. All that it
    prints is a traceback, hence this function's name.
    """
    text = os.environ.get("JIFFY_JOIN_TIMEOUT") or "60"
    if not text.isdecimal() or int(text) == 0:
        raise ValueError(f"JIFFY_JOIN_TIMEOUT must be a positive number of seconds, got {text!r}")
    faulthandler.dump_traceback_later(int(text), exit=True, file=2)
    try:
        from mpi4py import MPI  # type: ignore[import-not-found, unused-ignore]

        if not MPI.Is_initialized():
            MPI.Init_thread()
            atexit.register(lambda: None if MPI.Is_finalized() else MPI.Finalize())
    except (ImportError, RuntimeError) as error:  # The second is for a missing MPI library.
        raise launch.refuse_without_mpi(error) from error
    finally:
        faulthandler.cancel_dump_traceback_later()
    return MPI


def join() -> Member | Outsider:
    """Starts MPI if a launcher started this process, or the program has imported it."""
    if parent := os.environ.get(_PARENT_VARIABLE):
        pid, rank, size = map(int, parent.split())
        if pid != os.getpid():
            return Outsider(rank, size)
    setting = os.environ.get("JIFFY_DISTRIBUTED") or "1"
    if setting not in ("0", "1"):
        raise ValueError(f"JIFFY_DISTRIBUTED must be 0 or 1, got {setting!r}")
    if setting == "0":
        return Outsider()
    launch = Launch(os.environ)
    if not launch.signs and "mpi4py.MPI" not in sys.modules:
        return Outsider()
    mpi = _wait_for_every_rank_to_import_jiffy_distributed(launch)
    size = mpi.COMM_WORLD.Get_size()
    launch.check(size)
    return Member(mpi) if size > 1 else Outsider()
