"""What to use in place of the names that PyTorch has and Jiffy does not."""

_LOSSES = {
    "BCELoss": "binary_cross_entropy",
    "BCEWithLogitsLoss": "binary_cross_entropy_with_logits",
    "CrossEntropyLoss": "cross_entropy",
    "HuberLoss": "huber_loss",
    "KLDivLoss": "kl_div",
    "L1Loss": "l1_loss",
    "MSELoss": "mse_loss",
    "NLLLoss": "nll_loss",
    "SmoothL1Loss": "smooth_l1_loss",
}
_CLIPPING = "Use optim.clip_grad_norm or optim.clip_grad_value, which return new gradients"

_REMEDIES = {
    "jiffy.nn": {
        "AdaptiveAvgPool1d AdaptiveAvgPool2d": "For global pooling, use x.mean over those axes",
        "BatchNorm1d BatchNorm2d BatchNorm3d": "Use nn.BatchNorm, with the channels last",
        "functional": "The functions are in nn itself, as in nn.gelu",
        "ModuleDict ParameterDict": "Use a plain dict",
        "ModuleList ParameterList": "Use a plain list",
        "parallel DataParallel": "Use jiffy.distributed",
        "Parameter": "Every float array among a Module's attributes is a parameter",
        "TransformerDecoder TransformerEncoder": "Keep the layers in a list, and call each in turn",
        "utils": f"{_CLIPPING}. For packed sequences, use jiffy.Ragged",
        **{name: f"Call the function nn.{function}" for name, function in _LOSSES.items()},
    },
    "jiffy.optim": {
        "clip_grad_norm_ clip_grad_value_": _CLIPPING,
        "lr_scheduler": "Give the optimiser a schedule, as in lr=optim.cosine_decay(0.1, 1000)",
    },
}


def missing(module: str, name: str) -> AttributeError:
    """The error for a name that `module` lacks."""
    remedy = "".join(f". {text}" for old, text in _REMEDIES[module].items() if name in old.split())
    return AttributeError(f"module {module!r} has no attribute {name!r}{remedy}")
