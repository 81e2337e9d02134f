"""jiffy.distributed, alone and on real MPI ranks."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from subprocesses import output_of

import jiffy as jf
from jiffy import distributed, nn

PRELUDE = """
import os, sys
import jiffy as jf
from jiffy import distributed, nn, optim
rank, size = distributed.rank(), distributed.world_size()
"""


def launch(script, ranks=2, prelude=PRELUDE, **variables):
    """The `test` dependency group has MPI, so a missing mpiexec is a failure and no skip."""
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    environment = {k: v for k, v in os.environ.items() if k != "JIFFY_NUM_THREADS"}
    command = [mpiexec, "-n", str(ranks), sys.executable, "-c", prelude + textwrap.dedent(script)]
    with subprocess.Popen(
        command,
        env=environment | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as job:
        try:
            output, _ = job.communicate(timeout=120)  # only so that a hang fails
        finally:
            job.terminate()  # Unlike a kill, it reaches the ranks.
    return job.returncode, output


def succeed(script, **options):
    status, output = launch(script, **options)
    assert status == 0, output
    return output


def test_alone_it_is_a_world_of_one_that_needs_no_mpi():
    script = f"import sys; sys.modules['mpi4py'] = None\n{PRELUDE}print(rank, size)"
    assert output_of(script) == ["0", "1"]
    net = nn.Linear(2, 2)
    distributed.broadcast(net)
    distributed.barrier()
    mean, count = distributed.average((net, 3))
    assert (mean.weight.tolist(), count.dtype) == (net.weight.tolist(), jf.float64)
    mean.weight += 1
    assert mean.weight.tolist() != net.weight.tolist()


def test_a_message_that_a_traceback_holds_stays_valid(monkeypatch):
    monkeypatch.setattr(distributed._ranks, "size", 2)
    with pytest.raises(RuntimeError, match="only a rank") as caught:
        distributed.average(jf.full(100, 7.0))
    reusing = [jf.zeros(103) for _ in range(8)]
    message = caught.traceback[-1].locals["memory"].cast("f")
    assert message[2:-1].tolist() == [7] * 100
    message[2] = 1
    assert not any(x.any() for x in reusing)


def test_what_ranks_would_refuse_is_refused_alone():
    with pytest.raises(ValueError, match="root must be from 0 to 0"):
        distributed.broadcast(jf.ones(1), 1)
    with pytest.raises(TypeError, match="got float"):
        distributed.broadcast([1.0])
    with pytest.raises(ValueError, match="read-only"):
        distributed.broadcast(jf.broadcast_to(1.0, (2,)))
    with pytest.raises(TypeError, match="complex64"):
        distributed.average(jf.ones(1, jf.complex64))
    with pytest.raises(jf.TransformError, match="average"):
        jf.grad(distributed.average)(1.0)


TRAINING = """
    jf.random.seed(rank)
    net = nn.Sequential(nn.Linear(5, 300), nn.Tanh(), nn.Linear(300, 1))
    opt = optim.SGD(net, lr=0.01, momentum=0.9)
    distributed.broadcast(net)
    loss_and_grads = jf.value_and_grad(lambda net, x: nn.mse_loss(net(x), x[:, :1] * x[:, 1:2]))

    def update(x):
        loss, grads = distributed.average(loss_and_grads(net, x))
        opt.step(grads)
        return loss

    # One rank replays while the other does not, and large enough to let go of Python's lock.
    step = jf.compile(update) if rank == size - 1 else update
    data = jf.random.default_rng(9).standard_normal((12, 512, 5))
    losses = jf.stack([step(batch[rank::size]) for batch in data])
    if step is not update:
        step.explain()
    jf.savez(f"{os.environ['FOLDER']}/{rank}of{size}", losses, *net.parameters())
"""


def test_two_ranks_on_half_a_batch_each_match_one_process(tmp_path):
    assert "replayed 9 times" in succeed(TRAINING, FOLDER=str(tmp_path))
    output_of(PRELUDE + textwrap.dedent(TRAINING), FOLDER=str(tmp_path))
    whole, first, second = (np.load(tmp_path / f"{n}.npz") for n in ("0of1", "0of2", "1of2"))
    for name in whole:
        np.testing.assert_array_equal(first[name], second[name])
        np.testing.assert_allclose(first[name], whole[name], rtol=1e-4, atol=1e-6)


def test_every_kind_of_leaf_travels_among_three_ranks():
    script = """
        import subprocess
        from jiffy import _mpi

        messages = []
        distributed._sum = lambda *args: (messages.append(1), distributed._ranks.sum(*args))
        grid = jf.arange(6.0).reshape(2, 3)
        tree = {
            "strided": (grid + rank).T[::-1],
            "half": jf.full(2, 60000, jf.float16),
            "wide": jf.asarray(1 + rank * 2.0**-40, jf.float64),
            "rest": (2**40 + rank * rank * 3, jf.zeros(0), None),
        }
        mean = distributed.average(tree)
        assert messages == [1, 1]
        assert mean["strided"].tolist() == (grid + 1).T[::-1].tolist()
        assert (mean["half"].tolist(), mean["half"].dtype) == ([60000] * 2, jf.float16)
        assert (mean["wide"].item(), mean["rest"][0].item()) == (1 + 2.0**-40, 2**40 + 5)

        _mpi._LONGEST_PIECE = 16
        assert distributed.average(jf.arange(9) + rank).tolist() == list(range(1, 10))
        jf.random.seed(rank)
        dropout = nn.Dropout(rng=jf.random.default_rng(rank))
        net = nn.Sequential(nn.Linear(3, 3).freeze("bias"), dropout)
        net.register_buffer("count", jf.full(2, 2**60 + rank))
        opt, base = optim.Adam(net, lr=rank), jf.full(4, rank)
        distributed.broadcast([net, opt, base[::2]], root=2)
        jf.random.seed(2)
        assert jf.array_equal(net[0].bias, nn.Linear(3, 3).bias)
        assert (net.count[1].item(), opt.lr, base.tolist()) == (2**60 + 2, 2, [2, rank, 2, rank])
        assert net[1].rng.random().item() == jf.random.default_rng(rank).random().item()

        # A replay communicates even when the inputs are constants, or the result is not used.
        @jf.compile
        def idle():
            distributed.barrier()
            distributed.broadcast(base, 1)
            return distributed.average(1.0) + distributed.average(1.0)

        messages.clear()
        assert [idle().item() for _ in range(6)] == [2] * 6
        assert len(messages) == 24

        assert jf.get_num_threads() == max(1, len(os.sched_getaffinity(0)) // 3)
        code = "from jiffy import distributed as d; print(d.rank()); d.barrier()"
        child = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
        assert int(child.stdout) == rank and "not a child process" in child.stderr
        idle.explain()
    """
    assert succeed(script, ranks=3).count("replayed 3 times") == 3


def test_a_gradient_is_unused_only_if_it_is_on_every_rank():
    script = """
        model = {name: jf.ones(2) for name in ("used", "zero", "idle")}
        opt = optim.SGD(model, lr=0.5, weight_decay=1)

        def update(has_heads):
            def loss(m):
                return (m["used"] + 0 * m["zero"]).sum() if has_heads else jf.zeros(())

            grads = distributed.average(jf.grad(loss)(model))
            opt.step(jf.tree.map(lambda g: g * 2, optim.clip_grad_value(grads, 9)))

        # Rank 0 replays one recording, whatever the other rank used.
        step = jf.compile(update)
        for i in range(12):
            step(rank == 1 and i in (0, 9, 10))
        found = [model[name][0].item() for name in ("used", "zero", "idle")]
        assert found == [-0.75, 0.125, 1], found
        if rank == 0:
            step.explain()
    """
    assert "replayed 9 times" in succeed(script)


def test_ranks_resume_from_one_file_and_go_on_drawing_differently(tmp_path):
    script = """
        def new():
            net = nn.Linear(2, 2, rng=jf.random.default_rng(0))
            rng = jf.random.default_rng(rank)
            return {"net": net, "opt": optim.SGD(net, momentum=0.5 * (rank == 0)), "rng": rng}

        run, loaded, told = new(), new(), new()
        run["opt"].step(run["net"])
        run["rng"].random(5)
        if rank == 0:
            jf.save_checkpoint(os.environ["FILE"], run)
        distributed.barrier()
        jf.load_checkpoint(os.environ["FILE"], loaded)
        assert loaded["rng"].random(3).tolist() == run["rng"].random(3).tolist()

        # The root alone has state to send.
        if rank == 0:
            jf.load_checkpoint(os.environ["FILE"], told)
        distributed.broadcast([told["net"], told["opt"]])
        for state in (loaded, told):
            state["opt"].step(state["net"])
        assert told["net"].weight.tolist() == loaded["net"].weight.tolist()
    """
    succeed(script, FILE=str(tmp_path / "run"))


def test_a_chosen_thread_count_stands_and_the_program_may_use_mpi_itself():
    script = """
        assert jf.get_num_threads() == 5
        assert MPI.COMM_WORLD.allreduce(rank + 1) == 3
        distributed.barrier()
    """
    succeed(script, prelude=f"from mpi4py import MPI{PRELUDE}", JIFFY_NUM_THREADS="5")


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("sys.exit('out of data')", "out of data"),
        ("sys.exit(0)", "rank 1 has exited, and rank 0 is waiting"),
        ("os.kill(os.getpid(), 9)", "9"),
        ("distributed.average(jf.ones((3, 2)))", "the ranks disagree"),
        ("distributed.average(jf.ones(9000))", "the ranks disagree"),
        ("distributed.broadcast(jf.ones((2, 3)))", "the ranks disagree"),
    ],
)
def test_a_rank_that_fails_ends_the_job(failure, message):
    script = f"""
        step = jf.compile(distributed.average)
        for i in range(10):
            if rank == 1 and i == 5:
                {failure}
            step(jf.ones((2, 3)))
        print("finished")
    """
    status, output = launch(script)
    assert status != 0
    assert message in output
    assert "finished" not in output


def test_a_rank_that_fails_before_the_import_ends_the_job():
    early = "import os, jiffy\nassert os.environ['PMI_RANK'] != '1', 'too soon'"
    status, output = launch(
        "distributed.barrier()", prelude=early + PRELUDE, JIFFY_JOIN_TIMEOUT="1"
    )
    assert status != 0
    assert "too soon" in output
    assert "wait_for_every_rank" in output


def test_ranks_without_mpi4py_refuse_to_train_alone():
    status, output = launch("", prelude=f"import sys; sys.modules['mpi4py'] = None{PRELUDE}")
    assert status != 0
    assert "`mpi` extra" in output


def test_the_launcher_of_another_mpi_is_noticed():
    script = """
        try:
            import jiffy.distributed
        except RuntimeError as error:
            print(error)
    """
    assert "started 2 processes" in " ".join(output_of(script, OMPI_COMM_WORLD_SIZE="2"))
