"""The runs in stored_runs_v1.zip, which Jiffy 0.1.0 wrote by running this file.

Users have stored files like those, so they must go on loading. Never regenerate them.
"""

import io
import json
import pickle
import sys
import zipfile

import jiffy as jf
from jiffy import nn, optim

OPTIMIZERS = {
    "sgd": lambda net: optim.SGD(net, 0.1, weight_decay=0.1),
    "dampened": lambda net: optim.SGD(net, 0.1, momentum=0.8, dampening=0.5),
    "nesterov": lambda net: optim.SGD(net, 0.1, momentum=0.8, nesterov=True),
    "rmsprop": lambda net: optim.RMSprop(net, 0.02),
    "centered": lambda net: optim.RMSprop(net, 0.02, 0.9, momentum=0.5, centered=True),
    "adam": lambda net: optim.Adam(net, optim.cosine_decay(0.1, 20), weight_decay=0.1),
    "adamw": lambda net: optim.AdamW(net, 0.05),
}
DTYPES = ("float32", "bfloat16", "float16")
STEPS = 4


class Net(nn.Module):
    def __init__(self, dtype):
        self.body = nn.Linear(2, 3, dtype=dtype)
        self.head = nn.Linear(3, 2, dtype=dtype)
        self.gains = [jf.ones((), dtype)]
        self.register_buffer("shift", jf.ones(2, dtype))
        for i, x in enumerate(self.parameters()):
            x[...] = jf.cos(jf.arange(float(x.size)) + i).reshape(x.shape)

    def forward(self, x):
        return self.head(jf.tanh(self.body(x + self.shift))) * self.gains[0]


def new_run(name, dtype):
    """One bias is frozen before the optimiser is made, and one after."""
    net = Net(getattr(jf, dtype))
    net.body.freeze("bias")
    opt = OPTIMIZERS[name](net)
    net.head.freeze("bias")
    return {"net": net, "opt": opt, "rng": jf.random.default_rng(3)}


def train(run, steps=STEPS):
    """Returns all the model's numbers."""
    net = run["net"]
    for _ in range(steps):
        x = run["rng"].standard_normal((5, 2)).astype(net.shift.dtype)
        run["opt"].step(jf.grad(lambda net, x: nn.mse_loss(net(x), x))(net, x))
    return [value for x in net.state_dict().values() for value in x.reshape(-1).tolist()]


class Agent(nn.Module):
    """It holds its own optimiser, so each is unpickled inside the other."""

    def __init__(self):
        self.weight = jf.ones(2)
        self.opt = optim.Adam(self, 0.1)


class Wrapping(nn.Module):
    """That version neither trained nor saved `inner`."""

    def __init__(self, value):
        layer = nn.Sequential(nn.Linear(1, 1), nn.Dropout(rng=jf.random.default_rng(value)))
        self.inner, self.weight = jf.compile(layer), jf.full(2, float(value))
        for x in layer.parameters():
            x[...] = value


class Aliasing(nn.Module):
    """That version named the moments after the compiled aliases, which come first."""

    def __init__(self):
        body, head = nn.Linear(2, 2), nn.Linear(2, 2)
        self.fast, self.methods = jf.compile(body), [jf.compile(head.forward)]
        self.body, self.head = body, head
        self.register_buffer("shift", jf.ones(2))

    def forward(self, x):
        return self.head(self.body(x))


def aliasing_run():
    net = Aliasing()
    return {"net": net, "opt": optim.Adam(net, 0.1), "rng": jf.random.default_rng(3)}


def write(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in OPTIMIZERS:
            for dtype in DTYPES:
                run, file = new_run(name, dtype), io.BytesIO()
                train(run)
                jf.save_checkpoint(file, run, {"steps": STEPS})
                archive.writestr(f"{name}-{dtype}.safetensors", file.getvalue())
                archive.writestr(f"{name}-{dtype}.pickle", pickle.dumps(run))
                archive.writestr(f"{name}-{dtype}.state", pickle.dumps(run["opt"].state_dict()))
                archive.writestr(f"{name}-{dtype}.json", json.dumps(train(run)))
        agent, bare, file = Agent(), jf.ones(2), io.BytesIO()
        bare_opt = optim.Adam(bare, 0.1)
        for _ in range(STEPS):
            agent.opt.step(jf.tree.map(jf.ones_like, agent))
            bare_opt.step(jf.ones(2))
        jf.save_checkpoint(file, {"agent": agent, "bare": bare, "opt": bare_opt})
        archive.writestr("others.safetensors", file.getvalue())
        archive.writestr("others.pickle", pickle.dumps((agent, bare, bare_opt)))
        net, file = Wrapping(1), io.BytesIO()
        run = {"net": net, "opt": optim.Adam(net, 0.1)}
        run["opt"].step(jf.tree.map(jf.ones_like, net))
        jf.save_checkpoint(file, run)
        archive.writestr("wrapping.safetensors", file.getvalue())
        archive.writestr("wrapping.pickle", pickle.dumps(run))
        write_aliasing(archive)


def write_aliasing(archive):
    run, file = aliasing_run(), io.BytesIO()
    train(run)
    jf.save_checkpoint(file, run)
    archive.writestr("aliasing.safetensors", file.getvalue())
    archive.writestr("aliasing.pickle", pickle.dumps(run))
    archive.writestr("aliasing.json", json.dumps(train(run)))


if __name__ == "__main__":
    import stored_runs  # so that the pickles name this module

    stored_runs.write(sys.argv[1])
