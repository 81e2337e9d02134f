"""jiffy.linalg."""

OPS = []
NOT_OPS = {"linalg.vector_norm"}
