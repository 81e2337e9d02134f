"""Layers and losses."""

from jiffy.nn._layers import Linear, ReLU, Sequential
from jiffy.nn._losses import huber_loss, mse_loss
from jiffy.nn._module import Module

__all__ = ["Linear", "Module", "ReLU", "Sequential", "huber_loss", "mse_loss"]

# Pickles then name the public home, so the files behind it are free to move.
for _class in (Linear, Module, ReLU, Sequential):
    _class.__module__ = __name__
