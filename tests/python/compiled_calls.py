"""Watching compiled functions from outside, since a side effect inside would keep them eager."""

import contextlib
import io
import re
import sys

import pytest

import jiffy as jf

# In any other test, a function that stays eager is an error.
may_stay_eager = pytest.mark.filterwarnings("ignore:compile.*stays eager")


def counted(function, compile=jf.compile, calls=None):
    """The compiled function, and a list that grows whenever its Python runs."""
    calls = [] if calls is None else calls

    def entry(*args, **kwargs):
        return function(*args, **kwargs)

    def count(frame, event, _):
        if event == "call" and frame.f_code is entry.__code__:
            calls.append(None)

    def watched(*args, **kwargs):
        previous = sys.getprofile()
        sys.setprofile(count)
        try:
            return compiled(*args, **kwargs)
        finally:
            sys.setprofile(previous)

    compiled = compile(entry)
    watched.explain = compiled.explain
    return watched, calls


def explanation(compiled):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        compiled.explain()
    return printed.getvalue()


def is_replayed(compiled):
    text = explanation(compiled)
    return "replayed" in text and "stays eager" not in text


def tiers(compiled):
    """What runs each of its programs."""
    return re.findall(r"^  tier: (.*)", explanation(compiled), re.MULTILINE)


def is_native(compiled):
    return set(tiers(compiled)) == {"machine code"}
