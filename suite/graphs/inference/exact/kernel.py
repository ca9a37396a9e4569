"""The machine that runs a program: a list of contractions, each out[i] += a[j] * b[k], over a block of rows at once.

A tensor is wide if it has a value per row (the row axis is last, so the inner loop vectorises), and otherwise shared.
Bounds on each tensor's positive entries are tracked, and it is rescaled before a product could leave the range of a
double. A row whose entries span too much even then is marked, to be run again in logarithms.
"""

import numpy as np

from suite.core.arrays import Array
from suite.core.compiled import kernel

OFFSET, SIZE, WIDE = range(3)  # The columns of ``tensors``.
OUT, LEFT, RIGHT, FIRST_AXIS, AXES, FORWARD, OUTPUT = range(7)  # The columns of ``steps``.
TINY, HUGE = 1e-140, 1e140


@kernel
def tabulate(steps: Array, axes: Array) -> tuple[Array, Array]:
    """Each step's offsets, as an outer and an inner table whose sums give them all. ``axes`` has sizes and strides."""
    bounds = np.zeros((len(steps), 3), np.int64)
    splits = np.zeros(len(steps), np.int64)
    total = 0
    for s in range(len(steps)):
        first, split = steps[s, FIRST_AXIS], steps[s, FIRST_AXIS] + steps[s, AXES]
        inner, outer = 1, 1
        for axis in range(first, split):
            outer *= axes[axis, 0]
        while split > first and (inner < 64 or inner * axes[split - 1, 0] <= outer):
            split -= 1
            inner *= axes[split, 0]
            outer //= axes[split, 0]
        splits[s] = split
        bounds[s, 0], bounds[s, 1], bounds[s, 2] = total, total + outer, total + outer + inner
        total += outer + inner
    index = np.zeros((total, 3), np.uint32)
    for s in range(len(steps)):
        ends = (steps[s, FIRST_AXIS], splits[s], steps[s, FIRST_AXIS] + steps[s, AXES])
        for part in range(2):
            start, filled = bounds[s, part], 1
            for axis in range(ends[part + 1] - 1, ends[part] - 1, -1):
                for i in range(filled, filled * axes[axis, 0]):
                    for role in range(3):
                        index[start + i, role] = index[start + i - filled, role] + axes[axis, 1 + role]
                filled *= axes[axis, 0]
    return bounds, index


@kernel
def _contract(out: Array, a: Array, b: Array, outer: Array, inner: Array, width: int, b_width: int, logs: bool) -> None:
    at = np.uint64  # An unsigned index needs no test for wrapping round, so the loops vectorise.
    out[:] = -np.inf if logs else 0.0
    for m in range(len(outer)):
        io, ia, ib = np.int64(outer[m, 0]), np.int64(outer[m, 1]), np.int64(outer[m, 2])
        if width == 1 and not logs:
            for n in range(len(inner)):
                out[at(io + inner[n, 0])] += a[at(ia + inner[n, 1])] * b[at(ib + inner[n, 2])]
            continue
        for n in range(len(inner)):
            i, j, k = (io + inner[n, 0]) * width, (ia + inner[n, 1]) * width, (ib + inner[n, 2]) * b_width
            if logs:
                for lane in range(width):
                    out[i + lane] = np.logaddexp(out[i + lane], a[j + lane] + b[k + lane % b_width])
            elif b_width > 1:
                for lane in range(width):
                    out[at(i + lane)] += a[at(j + lane)] * b[at(k + lane)]
            elif b[at(k)] != 0:
                factor = b[at(k)]
                for lane in range(width):
                    out[at(i + lane)] += a[at(j + lane)] * factor


@kernel
def _settle(values: Array, width: int, log_scale: Array, record: bool, risky: Array, work: Array) -> float:
    """Scale each row's largest entry to 1, and return a lower bound on the positive entries."""
    grid, top, least = values.reshape((-1, width)), work[0], work[1]
    top[:], least[:] = 0.0, np.inf
    for entry in range(len(grid)):
        for lane in range(width):
            x = grid[entry, lane]
            top[lane] = max(top[lane], x)
            least[lane] = min(least[lane], x if x > 0 else np.inf)
    floor, scaled = 1.0, False
    for lane in range(width):
        if top[lane] == 0:
            top[lane] = 1.0
        elif least[lane] / top[lane] < TINY:
            risky[lane] = True
        floor = min(floor, least[lane] / top[lane])
        if top[lane] != 1:
            scaled = True
            if record:
                log_scale[lane] += np.log(top[lane])
    if scaled:
        for entry in range(len(grid)):
            for lane in range(width):
                grid[entry, lane] /= top[lane]
    return max(floor, TINY)


@kernel
def _emit(values: Array, width: int, logs: bool, target: Array, log_total: Array, work: Array) -> None:
    """Write each row's entries, normalised, and the log of their sum."""
    grid, rows, total = values.reshape((-1, width)), target.shape[1], work[0]
    total[:] = 0.0
    for lane in range(rows):
        log_total[lane] = max(grid[:, lane].max(), -1e300) if logs else 0.0
    for entry in range(len(grid)):
        for lane in range(rows):
            target[entry, lane] = np.exp(grid[entry, lane] - log_total[lane]) if logs else grid[entry, lane]
            total[lane] += target[entry, lane]
    for entry in range(len(grid)):
        for lane in range(rows):
            target[entry, lane] /= max(total[lane], 1e-305)


@kernel
def run(
    tensors: Array, steps: Array, bounds: Array, index: Array, shared_size: int, memory: Array, lanes: int, logs: bool,
    loads: Array, shared: Array, inputs: Array, outputs: Array, log_mass: Array, risky: Array,
) -> None:  # fmt: skip
    """Run the program on every column of ``inputs``. ``loads`` gives each input tensor and where its values start.

    With ``logs``, ``shared`` and ``inputs`` hold logarithms.
    """
    floor, ceiling = np.ones(len(tensors)), np.ones(len(tensors))
    log_scale, marked = np.zeros((2, lanes)), np.zeros((2, lanes), np.bool_)  # Shared, then wide.
    work, log_total = np.empty((2, lanes)), np.empty(lanes)
    width = np.where(tensors[:, WIDE] == 1, lanes, 1)
    start = tensors[:, WIDE] * shared_size + tensors[:, OFFSET] * width
    stop = start + tensors[:, SIZE] * width
    for first in range(0, inputs.shape[1], lanes):
        rows = min(lanes, inputs.shape[1] - first)
        log_scale[1], marked[1] = 0.0, False
        for t, source in loads:
            wide = tensors[t, WIDE]
            if wide or first == 0:
                values = memory[start[t] : stop[t]]
                for entry in range(tensors[t, SIZE]):
                    for lane in range(width[t]):
                        x = inputs[source + entry, first + min(lane, rows - 1)] if wide else shared[source + entry]
                        values[entry * width[t] + lane] = x
                if not logs:
                    floor[t] = _settle(values, width[t], log_scale[wide], True, marked[wide], work)
        for s in range(len(steps)):
            t, a, b = steps[s, OUT], steps[s, LEFT], steps[s, RIGHT]
            wide, values = tensors[t, WIDE], memory[start[t] : stop[t]]
            if not wide and first > 0:
                continue
            outer, inner = index[bounds[s, 0] : bounds[s, 1]], index[bounds[s, 1] : bounds[s, 2]]
            _contract(
                values, memory[start[a] : stop[a]], memory[start[b] : stop[b]], outer, inner, width[t], width[b], logs
            )
            floor[t], ceiling[t] = (
                floor[a] * floor[b],
                ceiling[a] * ceiling[b] * len(outer) * len(inner) / tensors[t, SIZE],
            )
            if not logs and (floor[t] < TINY or ceiling[t] > HUGE):
                floor[t] = _settle(values, width[t], log_scale[wide], steps[s, FORWARD] == 1, marked[wide], work)
                ceiling[t] = 1.0
            at = steps[s, OUTPUT]
            if at >= 0:
                _emit(values, lanes, logs, outputs[at : at + tensors[t, SIZE], first : first + rows], log_total, work)
                if steps[s, FORWARD]:
                    for lane in range(rows):
                        log_mass[first + lane] = (
                            log_total[lane] + np.log(work[0, lane]) + log_scale[0, 0] + log_scale[1, lane]
                        )
        for lane in range(rows):
            risky[first + lane] = marked[0, 0] or marked[1, lane]
