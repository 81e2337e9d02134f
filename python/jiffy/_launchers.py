"""What the environment says of the job that this process was started in."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

# Launchers nest, and a process inherits the variables of all, so none of them can be preferred.
_SIZES = (
    "PMI_SIZE",  # MPICH, Intel MPI, and Slurm with --mpi=pmi2
    "OMPI_COMM_WORLD_SIZE",
    "MV2_COMM_WORLD_SIZE",
    "JSM_NAMESPACE_SIZE",  # jsrun
    "FLUX_JOB_SIZE",
    "SLURM_STEP_NUM_TASKS",  # srun. A batch script, which is one process, has only SLURM_NTASKS.
)

# These can come without a size: from PMIx, PMI over a port, and Cray's PALS and ALPS.
_RANKS = ("PMIX_RANK", "PMI_RANK", "PMI_ID", "PALS_RANKID", "ALPS_APP_PE")

_TO_RUN_ALONE = "To run each process alone on purpose, set JIFFY_DISTRIBUTED=0"


def _numbers(environment: Mapping[str, str], names: Iterable[str]) -> dict[str, int]:
    return {n: int(environment[n]) for n in names if environment.get(n, "").isdecimal()}


class Launch:
    def __init__(self, environment: Mapping[str, str]) -> None:
        sizes = [*_SIZES]
        if "SLURM_STEP_ID" in environment and "SLURM_STEP_NUM_TASKS" not in environment:
            sizes.append("SLURM_NTASKS")
        if "RANK" in environment:  # as launchers made for PyTorch have it
            sizes.append("WORLD_SIZE")
        self._sizes = _numbers(environment, sizes)
        ranks = _numbers(environment, _RANKS)
        # What shows that there are, or may be, other ranks.
        self.signs = {name: size for name, size in self._sizes.items() if size > 1}
        self.signs |= {name: rank for name, rank in ranks.items() if rank > 0 or not self._sizes}
        self.signs |= {n: x for n, x in _numbers(environment, ["SLURM_PROCID"]).items() if x > 0}
        if "TORCHELASTIC_RUN_ID" in environment and "WORLD_SIZE" in self.signs:
            raise RuntimeError(
                "jiffy.distributed: torchrun started this process, and MPI cannot join its ranks, "
                f"so each would train alone. Start the job with mpiexec or srun. {_TO_RUN_ALONE}"
            )

    def refuse_without_mpi(self, error: Exception) -> ImportError:
        return ImportError(
            f"jiffy.distributed: a launcher started this process ({self._shown()}), but mpi4py "
            f"cannot be imported ({error}), so each rank would train alone. Install Jiffy's `mpi` "
            f"extra. {_TO_RUN_ALONE}"
        )

    def check(self, size: int) -> None:
        """Raises unless a world of this size, as MPI sees it, is the whole job."""
        # An outer launcher may have counted only the machines.
        most = max(self._sizes.values(), default=0)
        if not self.signs or (size > 1 and (size >= most or size in self._sizes.values())):
            return
        started = f"{most} processes" if most > 1 else "this process as a rank"
        raise RuntimeError(
            f"jiffy.distributed: the launcher started {started} ({self._shown()}), but MPI sees "
            f"{size}. Use the mpiexec of the MPI library that mpi4py loads, or give srun an --mpi "
            f"that this library supports. {_TO_RUN_ALONE}"
        )

    def _shown(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.signs.items())
