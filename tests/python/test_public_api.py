"""Whatever is public stays public, so public_api.txt lists it, and a change to it is a decision."""

import inspect

import public_api
import pytest

import jiffy as jf

UPDATE = "python tests/python/public_api.py"


@pytest.fixture(scope="module")
def difference():
    recorded = public_api.SNAPSHOT.read_text("utf-8").splitlines()
    return public_api.compare(recorded, public_api.describe())


def fail_with(heading, lines):
    pytest.fail("\n  ".join([heading, *lines]), pytrace=False)


def test_nothing_is_removed_or_changed(difference):
    if difference.breaks:
        fail_with("These no longer hold, which BREAKS users' programs:", difference.breaks)


def test_nothing_becomes_public_unnoticed(difference):
    if difference.additions:
        heading = f"These are new. Make them private, or keep them for good by `{UPDATE}`:"
        fail_with(heading, difference.additions)


@pytest.mark.parametrize(
    ("new", "is_break"),
    [
        ("m().f(x, /, y=(1, 2), z=0, *, k=None)", False),
        ("m().f(x, /, y=(1, 2), *, j=0, k=None, **more)", False),
        ("m().f(x=0, /, y=(1, 2), k=None)", False),
        ("m().f(x, /, z=0, y=(1, 2), *, k=None)", True),
        ("m().f(x, /, y=(1, 3), *, k=None)", True),
        ("m().f(x, /, w=(1, 2), *, k=None)", True),
        ("m().f(x, y=(1, 2), /, *, k=None)", True),
        ("m().f(x, /, *, y=(1, 2), k=None)", True),
        ("m().f(x, /, y=(1, 2), *, k=None, j)", True),
        ("m().f(x, /, y=(1, 2))", True),
        ("m().g(x, /, y=(1, 2), *, k=None)", True),
        ("m().f", True),
    ],
)
def test_a_break_is_told_from_an_addition(new, is_break):
    old = "m().f(x, /, y=(1, 2), *, k=None)"
    assert public_api.compare([old], [new]) == public_api.Difference([old] * is_break, [new])


@pytest.mark.parametrize("module", list(public_api.modules())[1:], ids=lambda each: each.__name__)
def test_a_module_has_only_the_names_that_it_declares(module):
    names = {name for name in (*vars(module), *dir(module)) if not name.startswith("_")}
    assert names == set(module.__all__)


def has_docstring(value):
    if not isinstance(value, type):
        return bool(inspect.getdoc(value))
    # Dataclasses and named tuples are given their signature for one.
    return bool(value.__doc__) and not value.__doc__.startswith(f"{value.__name__}(")


def test_everything_has_a_docstring():
    found = {"jiffy": jf, **public_api.exports()}
    found |= {expression: type(value) for expression, value in public_api.results().items()}
    for path, cls in list(found.items()):
        if isinstance(cls, type):
            names = [name for name in public_api.members(cls, {}) if not name.startswith("_")]
            found |= {f"{path}.{name}": getattr(cls, name) for name in names}
    kinds = (inspect.ismodule, inspect.isclass, inspect.isroutine, inspect.isgetsetdescriptor)
    described = [
        path
        for path, value in found.items()
        if isinstance(value, property) or any(is_kind(value) for is_kind in kinds)
    ]
    assert {"jiffy.add", "jiffy.Array.shape", "jiffy.nn.GRU.forward"} <= set(described)
    assert [path for path in described if not has_docstring(found[path])] == []
