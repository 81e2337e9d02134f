"""The harness behind `jiffy bench`. It has no public names yet."""

# Workers load this directory under another name, so that a peer's process needs neither Jiffy's
# extension nor Jiffy's interpreter. Hence every import inside the package is relative, and none
# reaches above it.

__all__: list[str] = []
