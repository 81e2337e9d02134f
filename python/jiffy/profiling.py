"""The types that `jiffy.profile` returns, for annotations and `isinstance`."""

# They are not in `jiffy` itself: importing them there would slow `import jiffy`, and a module's
# `__getattr__` stops CPython from specialising every look-up such as `jiffy.add`.

from jiffy._profile import OtherCall, Profile, Row

__all__ = ["OtherCall", "Profile", "Row"]
