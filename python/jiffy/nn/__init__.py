"""Layers, activations and losses."""

from jiffy.nn._layers import Flatten, Identity, Linear, ReLU, Sequential
from jiffy.nn._module import Module

# These files load on first use, which keeps `import jiffy` quick.
_NAMES_BY_FILE = {
    "_activations": (
        "ELU GELU GLU Hardsigmoid Hardswish Hardtanh LeakyReLU LogSigmoid "
        "LogSoftmax Mish PReLU ReLU6 SELU SiLU Sigmoid Softmax Softplus "
        "Softsign Tanh elu gelu glu hardsigmoid hardswish hardtanh leaky_relu "
        "log_softmax logsigmoid mish relu relu6 selu sigmoid silu softmax "
        "softplus softsign tanh"
    ),
    "_attention": "scaled_dot_product_attention",
    "_convolutions": "Conv1d Conv2d",
    "_dropout": "Dropout dropout",
    "_embedding": "Embedding",
    "_losses": (
        "binary_cross_entropy binary_cross_entropy_with_logits cross_entropy "
        "huber_loss kl_div l1_loss mse_loss nll_loss smooth_l1_loss"
    ),
    "_multihead": "MultiheadAttention",
    "_norms": "BatchNorm LayerNorm RMSNorm",
    "_pooling": "AvgPool1d AvgPool2d MaxPool1d MaxPool2d",
    "_recurrent": "GRU GRUCell LSTM LSTMCell RNN RNNCell",
    "_rotary": "RoPE",
    "_transformer": "TransformerDecoderLayer TransformerEncoderLayer",
}
_FILES = {name: file for file, names in _NAMES_BY_FILE.items() for name in names.split()}

__all__ = ["Flatten", "Identity", "Linear", "Module", "ReLU", "Sequential", "init"]
__all__ += list(_FILES)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jiffy.nn import init
    from jiffy.nn._activations import *  # noqa: F403
    from jiffy.nn._attention import *  # noqa: F403
    from jiffy.nn._convolutions import *  # noqa: F403
    from jiffy.nn._dropout import *  # noqa: F403
    from jiffy.nn._embedding import *  # noqa: F403
    from jiffy.nn._losses import *  # noqa: F403
    from jiffy.nn._multihead import *  # noqa: F403
    from jiffy.nn._norms import *  # noqa: F403
    from jiffy.nn._pooling import *  # noqa: F403
    from jiffy.nn._recurrent import *  # noqa: F403
    from jiffy.nn._rotary import *  # noqa: F403
    from jiffy.nn._state import State
    from jiffy.nn._torch_layout import TorchLayout
    from jiffy.nn._transformer import *  # noqa: F403
else:

    def __getattr__(name):
        if name not in __all__:
            from jiffy._torch_name_hints import missing

            raise missing(__name__, name)
        file = __import__(f"{__name__}.{_FILES.get(name, name)}", fromlist=[name])
        value = globals()[name] = getattr(file, name) if name in _FILES else file
        return value


def __dir__() -> list[str]:
    """Includes what has not loaded yet."""
    return [*__all__, *(name for name in globals() if name.startswith("__"))]


def _convert_from_torch(state: "State", given: "Any", channels: "Any") -> "TorchLayout":
    import sys

    from jiffy.nn._torch_layout import TorchLayout

    functions = [getattr(sys.modules[__name__], name) for name in _FILES if name.islower()]
    return TorchLayout(state, given, channels, functions)


Module._convert_from_torch = _convert_from_torch

# Pickles then name the public home, so the files behind it are free to move.
for _class in (Flatten, Identity, Linear, Module, ReLU, Sequential):
    _class.__module__ = __name__

del TYPE_CHECKING  # Whatever has no underscore is public.
