"""Arrays with NumPy's semantics and gradients, at tens of nanoseconds a call."""

from jiffy import _core, _threadpoolctl  # noqa: F401
from jiffy import linalg as linalg
from jiffy import nn as nn
from jiffy import optim as optim
from jiffy import random as random
from jiffy import tree as tree
from jiffy._compile import compile as compile
from jiffy._core import *  # noqa: F403
from jiffy._core import __array_api_version__ as __array_api_version__
from jiffy._core import __version__ as __version__
from jiffy._dtypes import __array_namespace_info__ as __array_namespace_info__
from jiffy._dtypes import complexfloating as complexfloating
from jiffy._dtypes import finfo as finfo
from jiffy._dtypes import floating as floating
from jiffy._dtypes import iinfo as iinfo
from jiffy._dtypes import inexact as inexact
from jiffy._dtypes import integer as integer
from jiffy._dtypes import isdtype as isdtype
from jiffy._dtypes import issubdtype as issubdtype
from jiffy._dtypes import number as number
from jiffy._dtypes import signedinteger as signedinteger
from jiffy._dtypes import unsignedinteger as unsignedinteger
from jiffy._files import *  # noqa: F403
from jiffy._helpers import errstate as errstate
from jiffy._helpers import isscalar as isscalar
from jiffy._helpers import ndenumerate as ndenumerate
from jiffy._helpers import ndindex as ndindex
from jiffy._helpers import s_ as s_
from jiffy._helpers import show_config as show_config
from jiffy._printing import printoptions as printoptions
from jiffy._transforms import checkpoint as checkpoint
from jiffy._transforms import custom_vjp as custom_vjp
from jiffy._transforms import grad as grad
from jiffy._transforms import hessian as hessian
from jiffy._transforms import jacobian as jacobian
from jiffy._transforms import jvp as jvp
from jiffy._transforms import mask as mask
from jiffy._transforms import value_and_grad as value_and_grad
from jiffy._transforms import vjp as vjp
from jiffy._transforms import vmap as vmap

e = 2.718281828459045
pi = 3.141592653589793
inf = float("inf")
nan = float("nan")
euler_gamma = 0.5772156649015329
newaxis = None

# NumPy's other names.
ndarray = _core.Array
asanyarray = _core.asarray
bool_ = _core.bool
intp = int_ = _core.int64
uint = _core.uint64
half, single, double = _core.float16, _core.float32, _core.float64
