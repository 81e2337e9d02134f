"""A process that a launcher started joins the other ranks or raises, and never trains alone."""

import sys
import types

import pytest

from jiffy import _mpi

BATCH = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "4", "SLURM_PROCID": "0"}
SRUN = BATCH | {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "4"}

RANKS_OF_FOUR = [
    SRUN,
    SRUN | {"PMIX_RANK": "0"},
    SRUN | {"PMI_RANK": "0", "PMI_SIZE": "4"},
    SRUN | {"PMI_SIZE": "1"},  # inherited from the shell of an outer srun
    SRUN | {"SLURM_STEP_NUM_TASKS": "2", "OMPI_COMM_WORLD_SIZE": "4"},  # a daemon on each machine
    SRUN | {"SLURM_STEP_NUM_TASKS": "2", "PMIX_RANK": "3"},
    SRUN | {"SLURM_STEP_NUM_TASKS": "16", "FLUX_JOB_SIZE": "4"},
    BATCH | {"SLURM_STEP_ID": "0"},
    BATCH | {"SLURM_PROCID": "3"},
    {"PMI_SIZE": "1", "OMPI_COMM_WORLD_SIZE": "4"},
    {"MV2_COMM_WORLD_SIZE": "4"},
    {"JSM_NAMESPACE_SIZE": "4"},
    {"PMIX_RANK": "0"},
    {"PMIX_RANK": "2"},
    {"PMI_ID": "0"},
    {"PALS_RANKID": "0"},
    {"ALPS_APP_PE": "1"},
    {"RANK": "0", "WORLD_SIZE": "4"},
]


@pytest.fixture
def join(monkeypatch):
    """Joins in an environment, with a stand-in for an MPI that sees `size` ranks, or for none."""

    def run(environment, size):
        mpi = types.SimpleNamespace(
            Is_initialized=lambda: True, COMM_WORLD=types.SimpleNamespace(Get_size=lambda: size)
        )
        monkeypatch.setitem(sys.modules, "mpi4py", size and types.SimpleNamespace(MPI=mpi))
        monkeypatch.delitem(sys.modules, "mpi4py.MPI", raising=False)
        monkeypatch.setattr(_mpi, "os", types.SimpleNamespace(environ=environment))
        monkeypatch.setattr(_mpi, "Member", lambda mpi: types.SimpleNamespace(size=size))
        return _mpi.join().size

    return run


@pytest.mark.parametrize("environment", RANKS_OF_FOUR, ids=str)
def test_a_rank_joins_or_raises(join, environment):
    assert join(environment, 4) == 4
    with pytest.raises(RuntimeError, match=r"MPI sees 1\b"):
        join(environment, 1)
    with pytest.raises(ImportError, match="`mpi` extra"):
        join(environment, None)
    assert join(environment | {"JIFFY_DISTRIBUTED": "0"}, None) == 1


@pytest.mark.parametrize(
    "environment",
    [
        {},
        BATCH,
        SRUN | {"SLURM_STEP_NUM_TASKS": "1", "PMIX_RANK": "0"},
        {"PMI_SIZE": "1", "PMI_RANK": "0"},
        {"WORLD_SIZE": "4"},
        {"TORCHELASTIC_RUN_ID": "a", "RANK": "0", "WORLD_SIZE": "1"},
    ],
    ids=str,
)
def test_one_process_needs_no_mpi(join, environment):
    assert join(environment, None) == 1


def test_part_of_the_job_is_not_enough(join):
    with pytest.raises(RuntimeError, match="started 4 processes"):
        join(SRUN, 2)


def test_torchrun_is_refused(join):
    with pytest.raises(RuntimeError, match="torchrun"):
        join({"TORCHELASTIC_RUN_ID": "a", "RANK": "0", "WORLD_SIZE": "2"}, 2)


def test_a_setting_that_means_nothing_is_refused(join):
    with pytest.raises(ValueError, match="JIFFY_DISTRIBUTED"):
        join({"JIFFY_DISTRIBUTED": "no"}, None)
