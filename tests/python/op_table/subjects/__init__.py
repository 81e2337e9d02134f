"""The entries. Each module has `OPS`, and may have `NOT_OPS`."""
