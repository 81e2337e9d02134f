"""`jiffy compare` finds planted slowdowns among noise and drift, and nothing else."""

import itertools
from random import Random

import pytest
from bench_runs import COMPILED, JAX, JIFFY, MLX, NUMPY, TORCH, command, noisy, run_of, steady

from jiffy.bench import _reports, _statistics
from jiffy.bench._libraries import LIBRARIES
from jiffy.bench._reports.comparison import Comparison, Verdict
from jiffy.bench._results import Failure, Row, Timing

FOUR = (JIFFY, NUMPY, TORCH, JAX)


def simulated(random, libraries, cases, noise, drift=0.0, planted=1.0, rounds=7):
    """Each case meets the machine at another speed. `planted` slows Jiffy's first."""
    rows = []
    for index in range(cases):
        pace = 1e-6 * noisy(random, 1, drift, 1).median
        times = {each: pace * (planted if (each, index) == (JIFFY, 0) else 1) for each in libraries}
        rows.append(Row(f"{index}", {x: noisy(random, t, noise, rounds) for x, t in times.items()}))
    return run_of(rows, rounds=rounds)


def slower(old, new, **options):
    pairs = Comparison(old, new, 0.1, LIBRARIES, **options).pairs
    return [(pair.library, pair.case) for pair in pairs if pair.verdict is Verdict.SLOWER]


def single(**cells):
    timed = {name: steady(x) if isinstance(x, int | float) else x for name, x in cells.items()}
    return run_of([Row("case", {LIBRARIES[name]: cell for name, cell in timed.items()})])


@pytest.fixture
def run_command(tmp_path, capsys):
    def run(old, new, *flags):
        paths = tmp_path / "old.json", tmp_path / "new.json"
        for each, path in zip((old, new), paths, strict=True):
            _reports.write(each, path, "json")
        return command("compare", *paths, *flags), "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(("first", "second"), [(1, 1), (3, 5), (5, 3), (5, 5)])
def test_the_rank_test_agrees_with_counting_every_ordering(first, second):
    everything = set(range(first + second))
    splits = [(x, list(everything - set(x))) for x in itertools.combinations(everything, first)]
    rises = [sum(a < b for a in before for b in after) for before, after in splits]
    for split, rise in zip(splits, rises, strict=True):
        assert _statistics.chance_of_rise(*split) == sum(each >= rise for each in rises) / len(
            rises
        )


def test_the_signed_rank_test_agrees_with_counting_every_choice_of_signs(monkeypatch):
    choices = list(itertools.product(*((rank, -rank) for rank in range(1, 8))))
    for values in choices:
        as_high = sum(sum(other) >= sum(values) for other in choices)
        assert _statistics.chance_of_positive(values) == as_high / len(choices)
    values = [each - 21.25 for each in range(50)]
    exact = _statistics.chance_of_positive(values)
    monkeypatch.setattr(_statistics, "_MOST_SIGNS_COUNTED", 0)
    assert _statistics.chance_of_positive(values) == pytest.approx(exact, rel=0.1)


def test_ties_are_no_evidence():
    assert _statistics.chance_of_positive([0.0] * 7) == 1
    assert _statistics.chance_of_rise([1.0] * 7, [1.0] * 7) == 1


def test_the_normal_curve_takes_over_smoothly(monkeypatch):
    before, after = list(range(50)), [each + 5.5 for each in range(50)]
    exact = _statistics.chance_of_rise(before, after)
    monkeypatch.setattr(_statistics, "_MOST_PAIRS_COUNTED", 0)
    assert _statistics.chance_of_rise(before, after) == pytest.approx(exact, rel=0.02)


@pytest.mark.parametrize(
    ("libraries", "cases", "drift"), [((JIFFY,), 1, 0), ((JIFFY,), 400, 0), (FOUR, 30, 0.2)]
)
def test_a_planted_slowdown_of_a_fifth_is_found(libraries, cases, drift):
    for random in map(Random, range(10)):
        old, new = (simulated(random, libraries, cases, 0.03, drift, x) for x in (1, 1.2))
        assert slower(old, new) == [(JIFFY, "0")]


@pytest.mark.parametrize(
    ("libraries", "noise", "drift"),
    [((JIFFY,), 0.08, 0), ((JIFFY,), 0.3, 0), ((JIFFY, NUMPY), 0.05, 0.2), (FOUR, 0.08, 0.2)],
)
def test_unchanged_runs_seldom_raise_an_alarm(libraries, noise, drift):
    random = Random(0)
    runs = [simulated(random, libraries, 15, noise, drift) for _ in range(120)]
    results = [
        Comparison(*both, 0.1, LIBRARIES) for both in zip(runs[::2], runs[1::2], strict=True)
    ]
    assert sum(each.regressed for each in results) <= 5


def scattered(cases=17, **paces):
    """So noisy that no one case can show a change of a fifth."""
    samples = [0.5, 0.7, 0.9, 1, 1.1, 1.4, 2]
    cells = {LIBRARIES[x]: Timing([pace * each for each in samples]) for x, pace in paces.items()}
    return run_of([Row(f"{index}", cells) for index in range(cases)])


def test_a_broad_slowdown_is_a_regression_though_no_case_shows_it(run_command):
    old, new = scattered(jiffy=1, numpy=1), scattered(jiffy=1.2, numpy=1)
    status, output = run_command(old, new)
    assert (status, slower(old, new)) == (1, [])
    assert "Regression: Jiffy is slower across Suite (+20.0%)" in output
    assert "Drift was cancelled" not in output
    assert run_command(new, old)[0] == run_command(old, new, "--threshold", "25")[0] == 0


@pytest.mark.parametrize("peers", [["numpy"], ["numpy", "torch"], ["numpy", "torch", "jax"]])
@pytest.mark.parametrize(
    ("ours", "theirs", "found"), [(1.3, 1.3, []), (1, 1.3, []), (1, 0.8, []), (1.6, 1.3, [JIFFY])]
)
def test_drift_is_no_broad_slowdown(peers, ours, theirs, found):
    old = scattered(jiffy=1, **dict.fromkeys(peers, 1))
    new = scattered(jiffy=ours, **dict.fromkeys(peers, theirs))
    overall = Comparison(old, new, 0.1, LIBRARIES).overall
    assert [each.library for each in overall if each.verdict is Verdict.SLOWER] == found


def test_unresolved_changes_are_not_passed_off_as_no_regression(run_command):
    status, output = run_command(scattered(3, jiffy=1), scattered(3, jiffy=1.2))
    assert status == 0
    assert "Inconclusive: 3 unclear." in output and "No regression found" not in output
    assert "No regression found" in run_command(scattered(jiffy=1), scattered(jiffy=1.05))[1]


def test_the_only_reference_is_not_blamed_for_the_drift_that_it_shows(run_command):
    status, output = run_command(single(jiffy=1, numpy=1), single(jiffy=1.3, numpy=1.3))
    assert status == 0
    assert "NumPy moved, though its version is the same" in output


def test_a_slowdown_of_everything_is_found_among_any_number_of_cells():
    old, new = (run_of([Row(f"{i}", {JIFFY: steady(t)}) for i in range(600)]) for t in (1, 2))
    assert len(slower(old, new)) == 600


def test_drift_is_cancelled_and_said_to_be(run_command):
    old, new = single(jiffy=1, numpy=2), single(jiffy=1.3, numpy=2.6)
    status, output = run_command(old, new, "--libraries", "Jiffy")
    assert status == 0
    assert "Drift was cancelled for 1 result" in output and "+30.0%" in output
    assert run_command(old, new, "--keep-drift")[0] == 1


def test_it_takes_three_peers_to_show_a_slowdown_that_a_faster_machine_hides():
    for peers, found in ((["numpy", "torch"], []), (["numpy", "torch", "jax"], [(JIFFY, "case")])):
        old, new = (single(jiffy=1, **dict.fromkeys(peers, time)) for time in (1, 0.7))
        assert slower(old, new) == found


def test_a_change_must_exceed_those_of_unchanged_libraries(run_command):
    def run(wander, ours, *more):
        def cells(index):
            times = {NUMPY: wander ** (-1) ** index, JAX: wander ** -((-1) ** index)}
            times |= dict.fromkeys(more, 1)
            times[JIFFY] = ours if index == 0 else 1
            return {library: steady(time) for library, time in times.items()}

        return run_of([Row(f"{index}", cells(index)) for index in range(12)])

    status, output = run_command(run(1, 1), run(1.15, 1.2))
    assert status == 0
    assert "unchanged libraries varied so much" in output
    assert slower(run(1, 1), run(1.15, 3)) == slower(run(1, 1), run(1.01, 1.2)) == [(JIFFY, "0")]
    assert (JIFFY, "0") in slower(run(1, 1, TORCH), run(1.15, 1.2, TORCH))


def test_only_an_unchanged_library_vouches_for_the_machine(run_command):
    old, new = (single(**{"jiffy": t, "jiffy-compiled": t, "numpy": t}) for t in (1, 1.3))
    new.libraries[NUMPY] = "2.0"
    assert slower(old, new) == [(JIFFY, "case"), (COMPILED, "case"), (NUMPY, "case")]
    assert "NumPy was 1.0, and is now 2.0." in run_command(old, new)[1]


def test_the_modes_of_one_library_do_not_vouch_for_each_other():
    old, new = (single(**{"jax": t, "jax-eager": t}) for t in (1, 1.3))
    assert len(slower(old, new)) == 2


@pytest.mark.parametrize(
    ("new", "flags", "status", "wanted"),
    [
        (1.2, "", 1, "+20.0%"),
        (1.2, "-f md", 1, "| Suite: case"),
        (1.2, "--threshold 25%", 0, "1 unchanged"),
        (1.08, "", 0, "1 unchanged"),
        (1.08, "--threshold 5", 1, "1 slower"),
        (0.5, "", 0, "1 faster"),
        (Failure("timed out", "30 s"), "", 1, "Jiffy, case: timed out (30 s)."),
        (1, "--threshold 0.1", 2, "write 10% or 0.1%"),
        (1, "--threshold nan", 2, "expected a percentage"),
        (1, "--libraries mlx", 2, "choose from jiffy"),
        (1, "--libraries TF", 2, "'tensorflow' is not in both"),
    ],
)
def test_exit_statuses(new, flags, status, wanted, run_command):
    outcome, output = run_command(single(jiffy=1), single(jiffy=new), *flags.split())
    assert outcome == status
    assert wanted in output


def test_old_failures_are_no_regression_unless_they_turn_wrong(run_command):
    old = single(jiffy=Failure("error"), numpy=1)
    for now, status in ((Failure("crashed"), 0), (1, 0), (Failure("mismatch"), 1)):
        assert run_command(old, single(jiffy=now, numpy=1))[0] == status


def test_a_library_that_no_longer_loads_is_a_regression_unless_it_was_removed(run_command):
    old, new = single(jiffy=1, mlx=1), single(jiffy=1)
    for label, status in (("crashed", 1), ("not installed", 0)):
        new.libraries[MLX] = Failure(label)
        outcome, output = run_command(old, new)
        assert outcome == status
        assert "Only the old run has 1 result: MLX, case." in output


def test_nothing_in_common_is_an_error(run_command):
    status, output = run_command(single(jiffy=1), single(numpy=1))
    assert status == 2
    assert "no timed case in common" in output


def test_it_warns_of_other_machines_and_of_too_few_rounds(run_command):
    old, new = single(jiffy=steady(1, rounds=2)), single(jiffy=steady(2, rounds=2))
    old.machine, new.machine = {"cpu": "A", "started": 1}, {"cpu": "B", "started": 2}
    new.settings = {"threads": 4}
    status, output = run_command(old, new)
    assert (status, output.count("Warning")) == (0, 3)
    for wanted in ("cpu was A, and is now B", "threads was unset", "too few rounds", "1 unclear"):
        assert wanted in output
