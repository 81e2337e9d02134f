"""Exchange with other libraries, which test_dlpack.py covers."""

OPS = []
NOT_OPS = {"from_dlpack"}
