"""Small command lines for the named benchmarks, and checking a case as a worker does."""

import argparse
import dataclasses
import shlex

from jiffy.bench import _adapters
from jiffy.bench._commands import bench
from jiffy.bench._runner import check
from jiffy.bench._suites import named
from jiffy.bench._suites.named import programs
from jiffy.bench._worker import decode, encode

JIFFY, COMPILED, NUMPY = map(_adapters.load, (".jiffy", ".jiffy:COMPILED", ".numpy"))

SMALL = [
    "matmul --size 3x5x40 --size 3x7x40 --transpose= --transpose 0,2,1",
    "matmul --size 40 --size 40x3",
    "matmul_square --size 2x24x24 --transpose 0,2,1",
    "linear --size 6x40 --size 6 --size 5x40",
    "linear --size 6x40 --size 6 --size 2x5x40 --fused",
    "add --size 40x30 --size 1x40 --transpose 1,0",
    "mul --size 4x3 --size 3x4 --transpose= --transpose 1,0",
    "relu --size 30x40",
    "scalar_mul --size 7",
    "sum_axis --size 4x6x30 --axis 0,2 --transpose 0,2,1",
    "sum_all --size 30x40",
    "argmax --size 3x40x5",
    "logsumexp --size 30x40 --axis 0",
    "cumsum --size 30x40 --axis -1",
    "sort --size 30x40 --axis 0",
    "concatenate --size 4x30 --size 4x7",
    "topk --size 30x40",
    "topk --size 30x4 --axis 0",
    "softmax --size 4x5x6 --axis 0,2",
    "softmax --size 30x40 --axis 0 --fused",
    "cross_entropy --size 30x40",
    "rope --size 2x50x16",
    "conv1d --size 2x50x8 --size 6x5x8",
    "conv2d --size 2x9x8x3 --size 4x3x2x3",
]


def suite_of(line):
    name, *flags = shlex.split(line)
    parser = argparse.ArgumentParser()
    bench.configure(parser)
    return named.suite_for(name, parser.parse_args(flags))


def only_case(line):
    (case,) = suite_of(line).cases()
    return case


def checked(adapter, suite, case):
    """Runs the statement that is timed, then raises a `Failure` if the results are wrong."""
    program = suite.program(adapter, case.name, decode(encode(case.inputs)))
    program.timer().timeit(1)
    check(decode(encode(program.results())), case.expected, case.tolerance)


def shrunk(groups):
    """The cases of a suite of kernels, on small arrays."""
    return [
        programs.case(
            dataclasses.replace(job, sizes=[[min(x, 24) for x in size] for size in job.sizes]), name
        )
        for jobs in groups.values()
        for name, job in jobs.items()
    ]
