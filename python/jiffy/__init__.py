"""Arrays with NumPy's semantics and gradients, at tens of nanoseconds a call."""

from jiffy import linalg as linalg
from jiffy import nn as nn
from jiffy import optim as optim
from jiffy import random as random
from jiffy import tree as tree
from jiffy._compile import compile as compile
from jiffy._core import *  # noqa: F403
from jiffy._core import __version__ as __version__
from jiffy._files import *  # noqa: F403
from jiffy._transforms import custom_vjp as custom_vjp
from jiffy._transforms import grad as grad
from jiffy._transforms import hessian as hessian
from jiffy._transforms import jacobian as jacobian
from jiffy._transforms import jvp as jvp
from jiffy._transforms import value_and_grad as value_and_grad
from jiffy._transforms import vjp as vjp
from jiffy._transforms import vmap as vmap

e = 2.718281828459045
pi = 3.141592653589793
inf = float("inf")
nan = float("nan")
newaxis = None
