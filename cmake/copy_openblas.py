"""Copies scipy-openblas32's library to the given path, with its licence and what it needs."""

import importlib.metadata
import sys
from pathlib import Path

# The loader takes libraries of one name for one library, so with the original's name our
# single-threaded copy could end up serving SciPy. The names are equally long, so nothing moves.
THEIR_NAME = b"libscipy_openblas.so\0"
OUR_NAME = b"libjiffy_openblas.so\0"


def write_if_changed(path: Path, content: bytes) -> None:
    """Replaces the file instead of overwriting it, since a running process may have it mapped."""
    if path.exists() and path.read_bytes() == content:
        return
    path.unlink(missing_ok=True)
    path.write_bytes(content)


def main() -> None:
    library = Path(sys.argv[1])
    try:
        files = importlib.metadata.files("scipy-openblas32") or []
    except importlib.metadata.PackageNotFoundError:
        sys.exit(f"The build requirement scipy-openblas32 is not installed for {sys.executable}.")
    copies = {}
    for file in files:
        if file.name == "libscipy_openblas" + library.suffix:
            copies[library.name] = file.read_binary().replace(THEIR_NAME, OUR_NAME)
        elif library.suffix in file.suffixes or file.name == "LICENSE.txt":
            copies[file.name] = file.read_binary()
    for name in (library.name, "LICENSE.txt"):
        if name not in copies:
            sys.exit(f"scipy-openblas32 has nothing to make {name} from.")
    library.parent.mkdir(parents=True, exist_ok=True)
    for name, content in copies.items():
        write_if_changed(library.parent / name, content)


if __name__ == "__main__":
    main()
