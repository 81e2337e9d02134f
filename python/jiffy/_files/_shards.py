"""Models in several safetensors files, with a JSON index that gives each array's shard."""

from __future__ import annotations

import errno
import json
import os
import re
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from jiffy import _core
from jiffy._files._streams import open_file, read_fully

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeAlias

    from jiffy._files._streams import Input

    Contents: TypeAlias = tuple[dict[str, _core.Array], dict[str, str]]  # arrays and metadata

_MAX_INDEX_BYTES = 100_000_000  # as for a header
_WHOLE_MODEL = "model.safetensors"


def _read_index(source: Input) -> dict[str, str]:
    def without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for key, value in pairs:
            if members.setdefault(key, value) is not value and members[key] != value:
                raise ValueError(f"it gives {key!r} twice")
        return members

    text = read_fully(source, _MAX_INDEX_BYTES + 1)
    try:
        if len(text) > _MAX_INDEX_BYTES:
            raise ValueError(f"it is over the limit of {_MAX_INDEX_BYTES} bytes")
        index = json.loads(text, object_pairs_hook=without_conflicts)
        shards = index.get("weight_map") if isinstance(index, dict) else None
        if not isinstance(shards, dict) or not all(isinstance(s, str) for s in shards.values()):
            raise ValueError("it has no 'weight_map' from the arrays' names to their files")
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{source.label}: this JSON file is no index of safetensors shards: {error}"
        ) from None
    return {name: os.path.normpath(shard) for name, shard in shards.items()}


def _shard_paths(source: Input, shards: list[str]) -> list[str]:
    index = getattr(source.file, "name", None)
    if not isinstance(index, str | bytes | os.PathLike):
        raise ValueError(f"{source.label}: to find its shards, an index must be given by its path")
    # By name alone: in Hugging Face's cache each file is a link to another folder.
    for shard in shards:
        if PurePath(shard).anchor or os.pardir in PurePath(shard).parts:
            raise ValueError(f"{source.label}: the shard {shard!r} is outside the index's folder")
    paths = [os.path.join(os.path.dirname(os.fsdecode(index)), shard) for shard in shards]
    if missing := [path for path in paths if not os.path.isfile(path)]:
        cause = (
            f"{source.label}: {len(missing)} of its {len(paths)} shards cannot be found, such as"
        )
        raise FileNotFoundError(errno.ENOENT, cause, missing[0])
    return paths


def load(operation: str, source: Input, read: Callable[[Input], Contents]) -> Contents:
    """The arrays of all the shards that an index names, and the metadata on which they agree."""
    index = _read_index(source)
    shards = list(dict.fromkeys(index.values()))
    arrays: dict[str, _core.Array] = {}
    notes: dict[str, set[str]] = {}
    for shard, path in zip(shards, _shard_paths(source, shards), strict=True):
        with open_file(operation, path, source.mmap_mode) as part:
            found, metadata = read(part)
        for name, array in found.items():
            if name in arrays and name not in index:
                raise ValueError(
                    f"{source.label}: two shards hold {name!r}, which it does not list"
                )
            if index.get(name, shard) == shard:
                arrays[name] = array
        for key, value in metadata.items():
            notes.setdefault(key, set()).add(value)
    for name, shard in index.items():
        if name not in arrays:
            raise ValueError(f"{source.label}: the shard {shard!r} does not hold {name!r}")
    agreed = {key: values.pop() for key, values in notes.items() if len(values) == 1}
    return {name: arrays[name] for name in index} | arrays, agreed


def model_in(operation: str, folder: str) -> str:
    """The path of the one index in a folder, or else of its one safetensors file."""
    names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    files = [name for name in names if name.endswith(".safetensors")]
    indexes = [name for name in names if re.search(r"\.safetensors\.index.*\.json$", name)]
    label = f"{operation}: {folder!r}"
    if len(indexes) == 1 and _WHOLE_MODEL in files:  # One of the two may be left from an old save.
        with open_file(operation, os.path.join(folder, indexes[0]), None) as source:
            if _WHOLE_MODEL not in _read_index(source).values():
                indexes.append(_WHOLE_MODEL)
    choices = indexes or files
    if not choices:
        pickles = [name for name in names if name.endswith((".bin", ".pt", ".pth", ".ckpt"))]
        cause = f"{operation}: the folder holds no safetensors file"
        cause += f", and {pickles[0]!r} looks like a PyTorch file" if pickles else ""
        raise IsADirectoryError(errno.EISDIR, cause, folder)
    if not indexes and any(re.search(r"-\d+-of-(?!0*1\.)\d+\.", name) for name in files):
        raise ValueError(f"{label}: the folder holds shards, but not their .index.json file")
    if len(choices) > 1:
        raise ValueError(f"{label}: the folder holds several models; give one of {choices}")
    return os.path.join(folder, choices[0])
