"""A save that runs out of room raises OSError, and harms neither the old file nor the process."""

import errno
import io
import os
from pathlib import Path

import pytest
from subprocesses import output_of

import jiffy as jf

# Each takes the suffix that its name ends with.
WRITERS = {
    "x.npy": lambda file, x: jf.save(file, x),
    "x.npz": lambda file, x: jf.savez(file, x, x),
    "compressed.npz": lambda file, x: jf.savez_compressed(file, x, x),
    "x.safetensors": lambda file, x: jf.save_safetensors(file, {"a": x, "b": x}),
    "checkpoint": lambda file, x: jf.save_checkpoint(file, {"a": x}, {"step": 1}),
}
each_writer = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


def fail_at_every_stage():
    """The limit on a file's size binds the whole process, so this runs in one of its own."""
    import resource

    x = jf.random.default_rng(0).random(5000)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    for name, write in WRITERS.items():
        write(name, x)
        size = os.path.getsize(name)
        write(name, jf.ones(1))
        old, names, descriptors = Path(name).read_bytes(), os.listdir(), os.listdir("/dev/fd")
        for room in (0, 20, 200, size // 2, size - 100, size - 1):
            for path in (name, f"new-{name}"):
                resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
                with pytest.raises(OSError, match=path) as caught:
                    write(path, x)
                resource.setrlimit(resource.RLIMIT_FSIZE, usual)
                assert caught.value.errno == errno.EFBIG
                assert (Path(name).read_bytes(), sorted(os.listdir())) == (old, sorted(names))
                assert os.listdir("/dev/fd") == descriptors
        write(name, x)
        assert os.path.getsize(name) == size
        print(name)


def test_the_old_file_stays_and_nothing_else(tmp_path):
    script = f"""
        import os, sys
        sys.path.insert(0, {str(Path(__file__).parent)!r})
        from test_full_disk import fail_at_every_stage
        os.chdir({str(tmp_path)!r})
        fail_at_every_stage()
    """
    assert output_of(script) == list(WRITERS)


@pytest.mark.skipif(not Path("/dev/full").is_char_device(), reason="it needs /dev/full")
@each_writer
def test_a_full_device(write):
    with pytest.raises(OSError, match="/dev/full") as caught:
        write("/dev/full", jf.ones(3))
    assert caught.value.errno == errno.ENOSPC


class BrieflyFull(io.BytesIO):
    """Fails one write. Then there is room again, as when another program removes a file."""

    def __init__(self, failing):
        super().__init__()
        self.failing, self.writes = failing, 0

    def write(self, data):
        self.writes += 1
        if self.writes == self.failing:
            raise OSError(errno.ENOSPC, "full")
        return super().write(data)


@each_writer
def test_what_a_failed_save_leaves_in_a_stream_does_not_load(write):
    write(whole := BrieflyFull(None), jf.ones(3))
    for failing in range(1, whole.writes + 1):
        with pytest.raises(OSError, match="full"):
            write(stream := BrieflyFull(failing), jf.ones(3))
        with pytest.raises(ValueError, match=r"^load: "):
            jf.load(io.BytesIO(stream.getvalue()))
