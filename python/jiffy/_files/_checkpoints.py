"""Checkpoints: safetensors files with our entries in their metadata."""

from __future__ import annotations

import json
import sys
import warnings

from jiffy import _core, optim
from jiffy._files import _safetensors
from jiffy._optimizer_state import wrapped_paths
from jiffy._run_state import Slots, listed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from jiffy._files._streams import Readable, Writable

# Version 1 has one count of steps for all of an optimiser's parameters. `Slots.restore` fills in
# the rest, as it must for a state_dict, which has no version.
VERSION = 2

_VERSION_KEY = "jiffy.checkpoint"
_OPTIMIZERS_KEY = "jiffy.optimizers"  # JSON: each one's class, by path
_METADATA_KEY = "jiffy.metadata"  # JSON: the user's
_RANK_KEY = "jiffy.rank"  # of the process that saved it; not in version 1

# AdamW comes before its base.
_CLASSES = (optim.SGD, optim.RMSprop, optim.AdamW, optim.Adam)


def _slots_of(operation: str, state: Any) -> Slots:
    if not isinstance(state, dict) or not all(isinstance(name, str) for name in state):
        raise TypeError(
            f"{operation}: expected a dict with names for keys, such as "
            f"{{'model': net, 'optimizer': opt}}, got {type(state).__name__}"
        )
    return Slots(operation, state)


def _classes(slots: Slots) -> dict[str, str]:
    return {
        path: next(cls.__name__ for cls in _CLASSES if isinstance(opt, cls))
        for path, opt in slots.optimizers.items()
    }


def _rank_and_world_size() -> tuple[int, int]:
    distributed = sys.modules.get("jiffy.distributed")
    return (distributed.rank(), distributed.world_size()) if distributed else (0, 1)


def _keep_own_seeds(slots: Slots, found: dict[str, _core.Array]) -> None:
    """With another rank's seeds, this one would draw the same batches and noise as that one."""
    ours = slots.values()
    for name in slots.generators:
        saved = found.get(name)
        if saved is not None and (saved.shape, saved.dtype) == (ours[name].shape, ours[name].dtype):
            found[name] = _core.stack([ours[name][0], saved[1]])


def _skip_wrapped_layers(slots: Slots, found: Mapping[str, _core.Array]) -> list[str]:
    """Version 1 left out compiled and mapped layers. Returns the names that it lacks for that."""
    prefixes = tuple(
        f"{path}.{inner}." for path, net in slots.modules.items() for inner in wrapped_paths(net)
    )
    lacking = [n for n in slots.values() if n not in found and f"{n}.".startswith(prefixes)]
    for name in lacking:
        slots.arrays.pop(name, None)
        slots.generators.pop(name, None)
    return lacking


def _plain(path: str, value: Any) -> Any:
    """What JSON holds exactly, with a 0-d array or a NumPy scalar as a number."""
    if getattr(value, "shape", None) == ():
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_plain(f"{path}[{i}]", entry) for i, entry in enumerate(value)]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _plain(f"{path}[{key!r}]", entry) for key, entry in value.items()}
    raise TypeError(
        f"save_checkpoint: {path} must be a number, a string, None, a list, or a dict with "
        f"strings for keys, got {type(value).__name__}"
    )


def save(file: Writable, state: Mapping[str, Any], metadata: Mapping[str, Any] | None) -> None:
    slots = _slots_of("save_checkpoint", state)
    slots.add_held_optimizers()
    try:
        text = json.dumps(_plain("metadata", dict(metadata or {})))
    except RecursionError:
        raise ValueError("save_checkpoint: metadata nests too deeply, or holds itself") from None
    notes = {
        _VERSION_KEY: str(VERSION),
        _OPTIMIZERS_KEY: json.dumps(_classes(slots)),
        _METADATA_KEY: text,
        _RANK_KEY: str(_rank_and_world_size()[0]),
    }
    masters = {name: x for name, x in slots.masters().items() if x.any()}
    _safetensors.save("save_checkpoint", file, masters | slots.values(), notes)


def _read_dict(notes: dict[str, str], key: str) -> dict[str, Any]:
    try:
        value = json.loads(notes[key])
    except (KeyError, ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise ValueError(f"load_checkpoint: the file is damaged: {key} is not a JSON object")
    return value


def load(file: Readable, state: Mapping[str, Any], partial: bool) -> dict[str, Any]:
    slots = _slots_of("load_checkpoint", state)
    found, notes = _safetensors.load("load_checkpoint", file)
    if _VERSION_KEY not in notes:
        raise ValueError(
            "load_checkpoint: this safetensors file is no checkpoint. For plain weights, use "
            "model.load_state_dict(jf.load_safetensors(file))"
        )
    if notes[_VERSION_KEY] not in ("1", str(VERSION)):
        raise ValueError(
            f"load_checkpoint: the file has format version {notes[_VERSION_KEY]}, but this Jiffy "
            f"reads only versions 1 to {VERSION}. Load it with a newer Jiffy"
        )
    metadata, saved = _read_dict(notes, _METADATA_KEY), _read_dict(notes, _OPTIMIZERS_KEY)
    if partial:
        prefixes = tuple(f"{name}." for name in state)
        found = {name: x for name, x in found.items() if f"{name}.".startswith(prefixes)}
    lacking = _skip_wrapped_layers(slots, found) if notes[_VERSION_KEY] == "1" else []
    slots.add_held_optimizers(found)
    rank, world_size = _rank_and_world_size()
    if world_size > 1 and notes.get(_RANK_KEY, str(rank)) != str(rank):
        _keep_own_seeds(slots, found)
    others = [
        f"{path} is {saved[path]} and not {ours}"
        for path, ours in _classes(slots).items()
        if saved.get(path, ours) != ours
    ]
    slots.restore(found, listed("another optimiser", others))
    heading = "load_checkpoint: format 1 saved no compiled or mapped layer, so these are unchanged"
    for line in listed(heading, lacking):
        warnings.warn(line, stacklevel=3)
    return metadata
