"""The loops as Numba's users write them, under the names and arguments of `programs`.

Each small array that a step makes costs Numba an allocation, so these work on scalars and in place,
and keep `@` and `linalg` for matrix algebra. Constants are cast where they would widen float32.
"""

from typing import Any

import numpy as np

from .programs import STEPS


def lorenz(start: Any, step_size: Any) -> Any:
    def slope(x: float, y: float, z: float) -> tuple[float, float, float]:
        return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z

    (x, y, z), dt = start, step_size.item()
    for _ in range(STEPS):
        x1, y1, z1 = slope(x, y, z)
        x2, y2, z2 = slope(x + dt / 2 * x1, y + dt / 2 * y1, z + dt / 2 * z1)
        x3, y3, z3 = slope(x + dt / 2 * x2, y + dt / 2 * y2, z + dt / 2 * z2)
        x4, y4, z4 = slope(x + dt * x3, y + dt * y3, z + dt * z3)
        x += dt / 6 * (x1 + 2 * (x2 + x3) + x4)
        y += dt / 6 * (y1 + 2 * (y2 + y3) + y4)
        z += dt / 6 * (z1 + 2 * (z2 + z3) + z4)
    return np.array([x, y, z])


def van_der_pol(start: Any, first_dt: Any, end: Any) -> Any:
    def slope(x: float, v: float) -> tuple[float, float]:
        return v, 3 * (1 - x * x) * v - x

    (x, v), time, dt, last = start, 0.0, first_dt.item(), end.item()
    while time < last:
        x1, v1 = slope(x, v)
        x2, v2 = slope(x + dt * x1, v + dt * v1)
        error = 1000 * dt * max(abs(x2 - x1), abs(v2 - v1)) + 1e-9
        if error <= 1:
            time, x, v = time + dt, x + dt / 2 * (x1 + x2), v + dt / 2 * (v1 + v2)
        dt *= min(0.9 / np.sqrt(error), 2.0)
    return np.array([x, v, time])


def leapfrog(features: Any, labels: Any, q: Any, p: Any) -> Any:
    def kick(q: Any, p: Any) -> None:
        for i in range(len(labels)):
            score = 0.0
            for j in range(len(q)):
                score += features[i, j] * q[j]
            weight = 0.005 * labels[i] / (1 + np.exp(labels[i] * score))
            for j in range(len(q)):
                p[j] += weight * features[i, j]
        for j in range(len(q)):
            p[j] -= 0.005 * q[j]

    place, momentum = q.copy(), p.copy()
    for _ in range(STEPS):
        kick(place, momentum)
        for j in range(len(place)):
            place[j] += 0.01 * momentum[j]
        kick(place, momentum)
    return place


def n_body(places: Any, speeds: Any, masses: Any) -> Any:
    places, speeds, real = places.copy(), speeds.copy(), masses.dtype.type
    for _ in range(STEPS):
        for i in range(len(masses)):
            ax = ay = az = real(0)
            for j in range(len(masses)):
                dx = places[j, 0] - places[i, 0]
                dy = places[j, 1] - places[i, 1]
                dz = places[j, 2] - places[i, 2]
                square = dx * dx + dy * dy + dz * dz + real(0.1)
                pull = masses[j] / (square * np.sqrt(square))
                ax, ay, az = ax + dx * pull, ay + dy * pull, az + dz * pull
            speeds[i, 0] += real(0.001) * ax
            speeds[i, 1] += real(0.001) * ay
            speeds[i, 2] += real(0.001) * az
        for i in range(len(masses)):
            for axis in range(3):
                places[i, axis] += real(0.001) * speeds[i, axis]
    return places


def heat(start: Any) -> Any:
    u, new, last = start.copy(), np.empty_like(start), len(start) - 1
    for _ in range(STEPS):
        new[0] = u[0] + 0.2 * (u[last] - 2 * u[0] + u[1])
        # From zero, so that no index can be negative and the loop is vectorised.
        for i in range(last - 1):
            new[i + 1] = u[i + 1] + 0.2 * (u[i] - 2 * u[i + 1] + u[i + 2])
        new[last] = u[last] + 0.2 * (u[last - 1] - 2 * u[last] + u[0])
        u, new = new, u
    return u


def newton(anomalies: Any, eccentricities: Any) -> Any:
    roots = np.empty_like(anomalies)
    for i in range(len(roots)):
        x, eccentricity = anomalies[i], eccentricities[i]
        residual = -eccentricity * np.sin(x)
        while abs(residual) > 1e-10:
            x -= residual / (1 - eccentricity * np.cos(x))
            residual = x - eccentricity * np.sin(x) - anomalies[i]
        roots[i] = x
    return roots


def queue(gaps: Any, services: Any) -> Any:
    now, free_at, waits = 0.0, np.zeros(4), np.empty_like(gaps)
    for i in range(len(gaps)):
        now, server = now + gaps[i], 0
        for other in range(1, 4):
            if free_at[other] < free_at[server]:
                server = other
        start = max(now, free_at[server])
        free_at[server], waits[i] = start + services[i], start - now
    return waits


def kalman(q: Any, r: Any, f: Any, h: Any, observations: Any) -> Any:
    mean, covariance, total = np.zeros(len(f)), np.eye(len(f)), 0.0
    for seen in observations:
        mean, covariance = f @ mean, f @ covariance @ f.T + q
        surprise, cross = seen - h @ mean, covariance @ h.T
        spread = h @ cross + r
        precision = np.linalg.inv(spread)
        gain = cross @ precision
        total += np.log(np.linalg.det(spread)) + surprise @ precision @ surprise
        mean, covariance = mean + gain @ surprise, covariance - gain @ (h @ covariance)
    return total


def garch(parameters: Any, returns: Any) -> Any:
    floor, reaction, persistence = parameters
    variance, total = 10 * floor, 0.0
    for x in returns:
        total += np.log(variance) + x * x / variance
        variance = floor + reaction * x * x + persistence * variance
    return total


def viterbi(transitions: Any, emissions: Any) -> Any:
    steps, states = emissions.shape
    scores, best = np.zeros_like(emissions[0]), np.empty_like(emissions[0])
    origins = np.zeros((steps, states), np.int64)
    for t in range(steps):
        best[:] = -np.inf
        for i in range(states):
            for j in range(states):
                score = scores[i] + transitions[i, j]
                if score > best[j]:
                    best[j], origins[t, j] = score, i
        for j in range(states):
            scores[j] = best[j] + emissions[t, j]
    state, path = scores.argmax(), np.empty(steps, np.int64)
    for t in range(steps - 1, -1, -1):
        path[t], state = state, origins[t, state]
    return path


def riccati(a: Any, b: Any, q: Any, r: Any) -> Any:
    cost, gains = q, np.empty((STEPS, len(r), len(a)))
    for t in range(STEPS):
        weighted = b.T @ cost
        gain = np.linalg.solve(r + weighted @ b, weighted @ a)
        cost, gains[t] = q + a.T @ cost @ (a - b @ gain), gain
    return gains


def cart_poles(hidden: Any, output: Any, starts: Any) -> Any:
    states, real = starts.copy(), np.float32
    dt, total_mass, moment, share = real(0.02), real(1.1), real(0.05), real(0.05 / 1.1)
    for _ in range(STEPS):
        for cart in range(len(states)):
            action = real(0)
            for unit in range(len(output)):
                activation = real(0)
                for i in range(4):
                    activation += states[cart, i] * hidden[i, unit]
                action += np.tanh(activation) * output[unit]
            place, speed, angle, spin = states[cart]
            sine, cosine = np.sin(angle), np.cos(angle)
            thrust = (real(10) * np.tanh(action) + moment * spin * spin * sine) / total_mass
            torque = (real(9.8) * sine - cosine * thrust) / (real(2 / 3) - share * cosine * cosine)
            states[cart, 0] = place + dt * speed
            states[cart, 1] = speed + dt * (thrust - share * torque * cosine)
            states[cart, 2] = angle + dt * spin
            states[cart, 3] = spin + dt * torque
            if abs(states[cart, 0]) > 2.4 or abs(states[cart, 2]) > 0.21:
                states[cart] = starts[cart]
    return states


def advantages(errors: Any, alive: Any) -> Any:
    result, following = np.empty_like(errors), np.zeros_like(errors[0])
    for t in range(len(errors) - 1, -1, -1):
        for i in range(len(following)):
            following[i] = errors[t, i] + np.float32(0.95) * alive[t, i] * following[i]
            result[t, i] = following[i]
    return result
