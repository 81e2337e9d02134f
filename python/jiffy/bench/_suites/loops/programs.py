"""The loops as array code, written once for NumPy, Jiffy and JAX.

Each takes a namespace and its `Control`, and then its arrays. It gives one array.
"""

from typing import Any

from .control import Control

STEPS = 1000
"""Of every loop."""


def lorenz(xp: Any, control: Control, start: Any, dt: Any) -> Any:
    def slope(point: Any) -> Any:
        x, y, z = point[0], point[1], point[2]
        return xp.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])

    def step(point: Any, _: None) -> Any:
        k1 = slope(point)
        k2 = slope(point + dt / 2 * k1)
        k3 = slope(point + dt / 2 * k2)
        k4 = slope(point + dt * k3)
        return point + dt / 6 * (k1 + 2 * (k2 + k3) + k4), None

    return control.scan(step, start, None, length=STEPS)[0]


def van_der_pol(xp: Any, control: Control, start: Any, first_dt: Any, end: Any) -> Any:
    """Heun's method, with Euler's to estimate the error. It gives the last point and the time."""

    def slope(point: Any) -> Any:
        x, v = point[0], point[1]
        return xp.stack([v, 3 * (1 - x * x) * v - x])

    def attempt(state: Any) -> Any:
        time, dt, point = state
        before = slope(point)
        after = slope(point + dt * before)
        error = 1000 * dt * abs(after - before).max() + 1e-9
        time, point = control.cond(
            error <= 1,
            lambda: (time + dt, point + dt / 2 * (before + after)),
            lambda: (time, point),
        )
        return time, dt * xp.minimum(0.9 / xp.sqrt(error), 2.0), point

    state = (xp.zeros_like(end), first_dt, start)
    time, _, point = control.while_loop(lambda state: state[0] < end, attempt, state)
    return xp.stack([point[0], point[1], time])


def leapfrog(xp: Any, control: Control, features: Any, labels: Any, q: Any, p: Any) -> Any:
    """Hamiltonian dynamics on the posterior of a logistic regression."""

    def energy(q: Any) -> Any:
        return xp.logaddexp(0, -labels * (features @ q)).sum() + 0.5 * (q @ q)

    def derived(q: Any) -> Any:
        return q - (labels / (1 + xp.exp(labels * (features @ q)))) @ features

    slope = control.grad(energy) if control.grad else derived

    def step(_: Any, state: Any) -> Any:
        q, p = state
        p = p - 0.005 * slope(q)
        q = q + 0.01 * p
        return q, p - 0.005 * slope(q)

    return control.fori_loop(0, STEPS, step, (q, p))[0]


def n_body(xp: Any, control: Control, places: Any, speeds: Any, masses: Any) -> Any:
    def step(state: Any, _: None) -> Any:
        places, speeds = state
        gaps = places[None] - places[:, None]
        squares = (gaps * gaps).sum(-1) + 0.1
        pulls = masses / (squares * xp.sqrt(squares))
        speeds = speeds + 0.001 * (gaps * pulls[:, :, None]).sum(1)
        return (places + 0.001 * speeds, speeds), None

    return control.scan(step, (places, speeds), None, length=STEPS)[0][0]


def heat(xp: Any, control: Control, start: Any) -> Any:
    def step(_: Any, u: Any) -> Any:
        return u + 0.2 * (xp.roll(u, 1) - 2 * u + xp.roll(u, -1))

    return control.fori_loop(0, STEPS, step, start)


def newton(xp: Any, control: Control, anomalies: Any, eccentricities: Any) -> Any:
    """Kepler's equation for each orbit."""

    def solve(anomaly: Any, eccentricity: Any) -> Any:
        def residual(x: Any) -> Any:
            return x - eccentricity * xp.sin(x) - anomaly

        def improve(x: Any) -> Any:
            return x - residual(x) / (1 - eccentricity * xp.cos(x))

        return control.while_loop(lambda x: abs(residual(x)) > 1e-10, improve, anomaly)

    return control.vmap(solve)(anomalies, eccentricities)


def queue(xp: Any, control: Control, gaps: Any, services: Any) -> Any:
    """How long each customer waits for the first of four servers to be free."""

    def step(state: Any, customer: Any) -> Any:
        (now, free_at), (gap, service) = state, customer
        now, server = now + gap, free_at.argmin()
        start = xp.maximum(now, free_at[server])
        return (now, control.put(free_at, server, start + service)), start - now

    state = xp.zeros((), dtype=gaps.dtype), xp.zeros(4, dtype=gaps.dtype)
    return control.scan(step, state, (gaps, services))[1]


def kalman(xp: Any, control: Control, q: Any, r: Any, f: Any, h: Any, observations: Any) -> Any:
    """Minus twice the log-likelihood, less its constant."""

    def step(state: Any, seen: Any) -> Any:
        mean, covariance, total = state
        mean, covariance = f @ mean, f @ covariance @ f.T + q
        surprise, cross = seen - h @ mean, covariance @ h.T
        spread = h @ cross + r
        precision = xp.linalg.inv(spread)
        gain = cross @ precision
        total = total + xp.log(xp.linalg.det(spread)) + surprise @ precision @ surprise
        return (mean + gain @ surprise, covariance - gain @ (h @ covariance), total), None

    state = xp.zeros(len(f), dtype=f.dtype), xp.eye(len(f), dtype=f.dtype), xp.zeros((), f.dtype)
    return control.scan(step, state, observations)[0][2]


def garch(xp: Any, control: Control, parameters: Any, returns: Any) -> Any:
    """Minus twice the log-likelihood, less its constant."""

    def step(state: Any, x: Any) -> Any:
        variance, total = state
        following = parameters[0] + parameters[1] * x * x + parameters[2] * variance
        return (following, total + xp.log(variance) + x * x / variance), None

    return control.scan(step, (10 * parameters[0], xp.zeros((), returns.dtype)), returns)[0][1]


def viterbi(xp: Any, control: Control, transitions: Any, emissions: Any) -> Any:
    """The likeliest states, from logarithms of probabilities."""

    def forward(scores: Any, emission: Any) -> Any:
        paths = scores[:, None] + transitions
        return paths.max(0) + emission, paths.argmax(0)

    def backward(state: Any, origins: Any) -> Any:
        return origins[state], state

    scores, origins = control.scan(forward, xp.zeros_like(emissions[0]), emissions)
    return control.scan(backward, scores.argmax(), origins, reverse=True)[1]


def hmm(xp: Any, control: Control, transitions: Any, emissions: Any) -> Any:
    """The log-likelihood, by the forward algorithm."""

    def step(scores: Any, emission: Any) -> Any:
        return control.logsumexp(scores[:, None] + transitions, axis=0) + emission, None

    return control.logsumexp(control.scan(step, xp.zeros_like(emissions[0]), emissions)[0])


def gru(xp: Any, control: Control, u: Any, w: Any, inputs: Any) -> Any:
    """The mean squared length of the state. The cell has an update gate, and no reset gate."""
    size = len(u)

    def step(state: Any, x: Any) -> Any:
        sums = x @ w + state @ u
        gate = 1 / (1 + xp.exp(-sums[:size]))
        state = gate * state + (1 - gate) * xp.tanh(sums[size:])
        return state, (state * state).sum()

    return control.scan(step, xp.zeros(size, dtype=u.dtype), inputs)[1].mean()


def riccati(xp: Any, control: Control, a: Any, b: Any, q: Any, r: Any) -> Any:
    """The gains of a linear-quadratic regulator."""

    def step(cost: Any, _: None) -> Any:
        weighted = b.T @ cost
        gain = xp.linalg.solve(r + weighted @ b, weighted @ a)
        return q + a.T @ cost @ (a - b @ gain), gain

    return control.scan(step, q, None, length=STEPS)[1]


def cart_poles(xp: Any, control: Control, hidden: Any, output: Any, starts: Any) -> Any:
    """The last states. A cart that falls or leaves the track starts again."""

    def step(states: Any, _: None) -> Any:
        speed, angle, spin = states[:, 1], states[:, 2], states[:, 3]
        force = 10 * xp.tanh(xp.tanh(states @ hidden) @ output)
        sine, cosine = xp.sin(angle), xp.cos(angle)
        thrust = (force + 0.05 * spin * spin * sine) / 1.1
        torque = (9.8 * sine - cosine * thrust) / (2 / 3 - 0.05 / 1.1 * cosine * cosine)
        rates = [speed, thrust - 0.05 / 1.1 * torque * cosine, spin, torque]
        states = states + 0.02 * xp.stack(rates, axis=1)
        has_ended = (abs(states[:, 0]) > 2.4) | (abs(states[:, 2]) > 0.21)
        return xp.where(has_ended[:, None], starts, states), None

    return control.scan(step, starts, None, length=STEPS)[0]


def advantages(xp: Any, control: Control, errors: Any, alive: Any) -> Any:
    """Generalised advantage estimates, from temporal-difference errors."""

    def step(following: Any, row: Any) -> Any:
        error, goes_on = row
        advantage = error + 0.95 * goes_on * following
        return advantage, advantage

    return control.scan(step, xp.zeros_like(errors[0]), (errors, alive), reverse=True)[1]
