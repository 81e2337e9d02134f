"""Runs the calls in a child process. When one ends it, that is noted and another child goes on.

It changes the process's folder and settings, so give it a process of its own.
"""

import collections
import faulthandler
import gc
import json
import mmap
import os
import random
import re
import resource
import signal
import traceback
import warnings
from pathlib import Path

import jiffy as jf
from bad_arguments import checks, corruption, subjects, values
from bad_arguments.expressions import Call, evaluate

# These are in seconds of the process's own CPU time, so a busy machine changes nothing.
HANG_LIMIT = 1
PATIENCE = 0.02  # with a call that may be honest work
SPARE_BYTES = 256 << 20

# An integer or a long axis tells these how many objects to make or steps to take.
HONEST_WORK = re.compile(r"(vast|fromiter|spawn|\.scan|nn\.(RNN|GRU|LSTM))\)?\(.*\*\*")
# Spoiling a call makes its arguments, which have their own turns. NumPy is lost in a looped list.
OTHERS_WORK = re.compile(r"^spoiling |__array_ufunc__.*looped\(")
# A function that is given the program's own code cannot undo what that did.
MAY_CHANGE_ARGUMENTS = re.compile(
    r"under_|Vandal|assigned\(|restored\(|(grad|\.map)\((network|looped_module)\("
)
KEEPS_ARGUMENTS = re.compile(r"Sequential\.(append|extend|insert)|Module\.__deepcopy__")
# A sanitizer's `new` ends the process where the usual one throws `bad_alloc`.
REFUSED_NEW = re.compile(r"Sanitizer: (allocation-size-too-big|out.of.memory|allocator is)")


class Journal:
    """What the child is doing, in memory that outlives it."""

    def __init__(self):
        self._memory = mmap.mmap(-1, 1 << 16)
        self.subject = self.case = 0

    def write(self, source):
        self._memory.seek(0)
        self._memory.write(f"{self.subject} {self.case} {source[:8000]}\n".encode(errors="replace"))

    def read(self):
        self._memory.seek(0)
        subject, case, source = self._memory.readline().decode().rstrip("\n").split(" ", 2)
        return int(subject), int(case), source


def _record(**entry):
    with open("../records", "a") as file:
        print(json.dumps(entry), file=file)


def _limit_memory():
    """A sanitizer needs the address space, and has `max_allocation_size_mb` instead."""
    if not os.environ.get("JIFFY_SANITIZED"):
        used = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
        resource.setrlimit(resource.RLIMIT_AS, (used + SPARE_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_FSIZE, (SPARE_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _could_name_a_descriptor(call):
    """`open` takes an integer for a file that the process has open."""
    while isinstance(call.function, Call) and str(call.function.function).startswith("under_"):
        call = call._replace(function=call.function.args[0])
    names = [parameter.name for parameter in subjects.parameters_of(call.function)]
    given = dict(zip(names, call.args, strict=False)) | dict(call.keywords)
    try:
        return any(hasattr(evaluate(given[x]), "__index__") for x in ("file", "path") if x in given)
    except Exception:
        return False


def _run_subject(name, seed, rounds, journal, announce):
    first, journal.case = journal.case, -1
    calls = subjects.valid_calls(name)
    _record(subject=name, valid=len(calls))
    # More for a subject with more arguments to spoil.
    weight = max((len(c.args) + len(subjects.unused_parameters(c)) for c in calls), default=-1)
    trials = []
    for journal.case in range(first, rounds * min(weight + 1, 8)):
        chooser = random.Random(f"{seed} {name} {journal.case}")
        announce(f"spoiling {name}")
        call = corruption.spoil(chooser.choice(calls), chooser)
        source = announce(call)
        values.restore_settings()
        try:
            if not _could_name_a_descriptor(call):
                trials.append(checks.attempt(call, MAY_CHANGE_ARGUMENTS.search(source)))
        except checks.Fault as fault:
            _record(fault=str(fault), call=source)
        announce("")
    values.restore_settings()
    journal.case = max(journal.case, first)
    _record(outcomes=collections.Counter(x.outcome if x else "unmade" for x in trials))
    trials = [trial for trial in trials if trial and not KEEPS_ARGUMENTS.search(trial.source)]
    for source, description in checks.leaks(trials, announce):
        _record(fault=description, call=source)


def _run_child(names, seed, rounds, journal):
    def announce(call):
        source = str(call)
        journal.write(source)
        may_be_long = journal.case >= 0 and HONEST_WORK.search(source)
        signal.setitimer(signal.ITIMER_PROF, PATIENCE if may_be_long else HANG_LIMIT)
        return source

    os.dup2(os.open("../errors", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    _limit_memory()
    subjects.announce = announce
    for position in range(journal.subject, len(names)):
        journal.subject = position
        _run_subject(names[position], seed, rounds, journal, announce)
        journal.case = 0
        gc.collect()
        gc.freeze()


def _cause_of_death(status, source):
    """None if it was no fault."""
    errors = Path("../errors").read_text(errors="replace")
    if status == -signal.SIGPROF:
        return None if HONEST_WORK.search(source) or OTHERS_WORK.search(source) else "hangs"
    if REFUSED_NEW.search(errors):
        return None
    lines = [line for line in errors.splitlines() if "failed to allocate" not in line]
    return f"ends the process with status {status}: " + "\n".join(lines[:12])


def sweep(folder, seed, rounds, names):
    """Gives the faults, the subjects that no call reached, and a count of each outcome."""
    (Path(folder) / "files").mkdir()
    os.chdir(Path(folder) / "files")
    warnings.simplefilter("ignore")
    if not os.environ.get("JIFFY_SANITIZED"):
        faulthandler.enable()
    jf.linalg.eig(values.floats(3, 3))  # OpenBLAS takes its address space before the limit.
    gc.disable()
    gc.freeze()  # A collection then visits only what the calls made.
    journal = Journal()
    while journal.subject < len(names):
        if (child := os.fork()) == 0:
            try:
                _run_child(names, seed, rounds, journal)
                os._exit(0)
            finally:
                traceback.print_exc(-3)
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status == 0:
            break
        subject, case, source = journal.read()
        cause = _cause_of_death(status, source)
        _record(**({"fault": cause, "call": source} if cause else {"outcomes": {"cut short": 1}}))
        journal.subject, journal.case = (subject, case + 1) if case >= 0 else (subject + 1, 0)
    records = [json.loads(line) for line in Path("../records").read_text().splitlines()]
    reached = {record["subject"] for record in records if record.get("valid")}
    outcomes = [collections.Counter(record.get("outcomes")) for record in records]
    return {
        "faults": [f"{r['call']}\n    {r['fault']}" for r in records if "fault" in r],
        "unreached": [name for name in names if name not in reached],
        "outcomes": sum(outcomes, collections.Counter()),
    }
