"""Densities and moments of a batch of rows. Rows run along the last axis, so that the inner loops vectorise."""

import math

import numpy as np

from suite.core.arrays import Array
from suite.core.compiled import inlined, kernel

BLOCK = 256  # Rows that stay in the fastest cache.
FEW_STATES = 8  # Up to here, vectorised passes for each state beat one pass that scatters.
LOG_TWO_PI = math.log(2 * math.pi)
NEGLIGIBLE = -500.0  # A log ratio below this counts as zero, which keeps slow subnormal numbers out.
_TAYLOR = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ATANH = tuple(2 / power for power in range(21, 0, -2))
_LOG_FACTORIALS = np.array([math.lgamma(count + 1) for count in range(1024)])


@inlined
def _exp(x: float) -> float:
    """exp(x) for x <= 0, in arithmetic that vectorises, which a call to the C library does not."""
    bounded = x if x > NEGLIGIBLE else NEGLIGIBLE
    power = np.floor(bounded * 1.4426950408889634 + 0.5)
    rest, series = bounded - power * 0.6931471805599453, 0.0
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    value = series * np.int64((np.int64(np.int32(power)) + 1023) << 52).view(np.float64)
    return value if x > NEGLIGIBLE else 0.0


@inlined
def _log(x: float) -> float:
    """log(x), likewise, for an x that is neither zero nor subnormal."""
    bits = np.float64(x).view(np.int64)
    power = (bits - 0x3FE6A09E667F3BCD) >> 52  # What is left lies between the roots of a half and of two.
    rest = np.int64(bits - (power << 52)).view(np.float64)
    ratio, series = (rest - 1) / (rest + 1), 0.0
    for coefficient in _ATANH:
        series = series * (ratio * ratio) + coefficient
    return series * ratio + np.int32(power) * 0.6931471805599453


@kernel
def normalise(scores: Array) -> Array:
    """Turn each column of log scores into shares, in place, and return its log total."""
    k, n = scores.shape
    top, total = np.empty(n), np.empty(n)
    for t in range(n):
        top[t], total[t] = -np.inf, 0.0
    for j in range(k):
        for t in range(n):
            top[t] = scores[j, t] if scores[j, t] > top[t] else top[t]
    for j in range(k):
        for t in range(n):
            scores[j, t] = _exp(scores[j, t] - top[t])
            total[t] += scores[j, t]
    for t in range(n):
        top[t] += _log(total[t])  # With a total of zero it is already minus infinity.
        total[t] = 1 / total[t] if total[t] else 0.0
    for j in range(k):
        for t in range(n):
            scores[j, t] *= total[t]
    return top


@kernel
def likeliest(scores: Array, places: Array) -> int:
    """Put the place of each column's first top score in ``places``. Returns the first column with none, or -1."""
    k, n = scores.shape
    top = np.empty(n)
    for t in range(n):
        top[t], places[t] = -np.inf, 0
    for j in range(k):
        for t in range(n):
            score, best, place = scores[j, t], top[t], places[t]
            top[t], places[t] = score if score > best else best, j if score > best else place
    for t in range(n):
        if top[t] == -np.inf:
            return t
    return -1


@kernel
def assigned(shares: Array, weighted: Array, places: Array, table: Array) -> float:
    """Add each column of the ``weighted`` shares to the row of ``table`` at its place, and return their entropy."""
    (k, n), entropy = shares.shape, 0.0
    for j in range(k):
        for t in range(n):
            entropy -= weighted[j, t] * _log(shares[j, t] + 1e-300)
    for t in range(n):
        for j in range(k):
            table[places[t], j] += weighted[j, t]
    return entropy


@kernel
def add_totals(shares: Array, totals: Array) -> None:
    """Add each row's sum."""
    for j in range(len(shares)):
        total = 0.0
        for t in range(shares.shape[1]):
            total += shares[j, t]
        totals[j] += total


def aligned(size: int | np.intp) -> Array:
    """For kernels, an empty array that begins on a line of the cache, so that no vector straddles two."""
    room = np.empty(size + 8)
    start = -(np.int64(room.ctypes.data) // 8) % 8
    return room[start : start + size]


_aligned = kernel(aligned)


@kernel
def _scratch(rows: int | np.intp) -> Array:
    zeros = _aligned(rows * BLOCK)
    for at in range(len(zeros)):
        zeros[at] = 0.0
    return zeros.reshape(rows, BLOCK)


@inlined
def _centre(x: Array, begin: int, size: int, mean: Array, z: Array) -> None:
    for a in range(len(mean)):
        cells, centre = x[a, begin : begin + size], mean[a]
        for t in range(size):
            z[a, t] = cells[t] - centre


@kernel
def complete(z: Array, size: int, precision: Array, into: Array, moments: Array) -> None:
    """Put each empty cell's conditional mean in ``z``.

    With no ``moments``, add to ``into`` what turns the completed row's log density into the marginal one. Otherwise
    add the conditional covariance to ``moments``, weighted by ``into``.
    """
    d = len(precision)
    absent, pull, inverse, sums = np.empty(d, np.int64), np.empty(d), np.empty((d, d)), np.zeros(size)
    for a in range(d):
        for t in range(size):
            sums[t] += z[a, t]
    known, correction = 0, 0.0
    for t in range(size):
        if not math.isnan(sums[t]):
            continue
        m, same = 0, True
        for a in range(d):
            if math.isnan(z[a, t]):
                same = same and m < known and absent[m] == a
                z[a, t], absent[m] = 0.0, a
                m += 1
        if not (same and m == known):  # Often the same cells are empty as in the last such row.
            known, correction = m, 0.0
            for a in range(m):
                for b in range(m):
                    inverse[a, b] = precision[absent[a], absent[b]]
            for a in range(m):  # Gauss-Jordan in place. The pivots multiply to the determinant.
                pivot, inverse[a, a] = inverse[a, a], 1.0
                correction += 0.5 * (LOG_TWO_PI - math.log(pivot))
                for c in range(m):
                    inverse[a, c] /= pivot
                for b in range(m):
                    if b != a:
                        factor, inverse[b, a] = inverse[b, a], 0.0
                        for c in range(m):
                            inverse[b, c] -= factor * inverse[a, c]
        if not len(moments):
            into[t] += correction
        for a in range(m):
            pull[a] = 0.0
            for b in range(d):
                pull[a] += precision[absent[a], b] * z[b, t]
        for a in range(m):
            for b in range(m):
                z[absent[a], t] -= inverse[a, b] * pull[b]
                if len(moments) and b <= a:
                    moments[absent[a] + 1, absent[b] + 1] += into[t] * inverse[a, b]


@kernel
def gaussian_scores(x: Array, means: Array, whiteners: Array, precisions: Array | None, scores: Array) -> None:
    """Add each component's log density. ``whiteners`` are inverse Cholesky factors, with three columns of padding.

    The ``precisions`` are given only if a cell is empty, so that the code for that is compiled only then.
    """
    (d, n), k = x.shape, len(means)
    z, y, constants = _scratch(d + 3), _scratch(np.intp(1))[0], np.zeros(k)
    for j in range(k):
        for a in range(d):
            constants[j] += math.log(whiteners[j, a, a]) - 0.5 * LOG_TWO_PI
    for begin in range(0, n, BLOCK):
        size = min(BLOCK, n - begin)
        for j in range(k):
            out, w = scores[j, begin : begin + size], whiteners[j]
            _centre(x, begin, size, means[j], z)
            if precisions is not None:
                complete(z, size, precisions[j], out, z[:0])
            for a in range(d):
                constant = 0.0 if a else constants[j]
                for b in range(0, a + 1, 4):  # Four columns a pass, since the loops wait on memory.
                    w0, w1, w2, w3 = w[a, b], w[a, b + 1], w[a, b + 2], w[a, b + 3]
                    if b + 4 <= a:
                        for t in range(size):
                            y[t] += w0 * z[b, t] + w1 * z[b + 1, t] + w2 * z[b + 2, t] + w3 * z[b + 3, t]
                    else:
                        for t in range(size):
                            white = y[t] + w0 * z[b, t] + w1 * z[b + 1, t] + w2 * z[b + 2, t] + w3 * z[b + 3, t]
                            out[t] += constant - 0.5 * white * white
                            y[t] = 0.0


@kernel
def diagonal_scores(x: Array, means: Array, whiteners: Array, holes: bool, scores: Array) -> None:
    """``gaussian_scores`` for columns that are independent."""
    (d, n), k = x.shape, len(means)
    grouped, constants = 0 if holes else d // 4 * 4, np.empty((k, d))
    for j in range(k):
        for a in range(d):
            constants[j, a] = math.log(whiteners[j, a, a]) - 0.5 * LOG_TWO_PI
    for begin in range(0, n, 2 * BLOCK):
        end = min(begin + 2 * BLOCK, n)
        for a in range(0, grouped, 4):
            x0, x1, x2, x3 = x[a, begin:end], x[a + 1, begin:end], x[a + 2, begin:end], x[a + 3, begin:end]
            for j in range(k):
                out, w, c = scores[j, begin:end], whiteners[j], constants[j]
                m0, m1, m2, m3 = means[j, a], means[j, a + 1], means[j, a + 2], means[j, a + 3]
                w0, w1, w2, w3 = w[a, a], w[a + 1, a + 1], w[a + 2, a + 2], w[a + 3, a + 3]
                constant = c[a] + c[a + 1] + c[a + 2] + c[a + 3]
                for t in range(end - begin):
                    z0, z1, z2, z3 = w0 * (x0[t] - m0), w1 * (x1[t] - m1), w2 * (x2[t] - m2), w3 * (x3[t] - m3)
                    out[t] += constant - 0.5 * (z0 * z0 + z1 * z1 + z2 * z2 + z3 * z3)
        for a in range(grouped, d):
            x0 = x[a, begin:end]
            for j in range(k):
                out, m0, w0, constant = scores[j, begin:end], means[j, a], whiteners[j, a, a], constants[j, a]
                for t in range(end - begin):
                    z0 = w0 * (x0[t] - m0)
                    out[t] += 0.0 if math.isnan(z0) else constant - 0.5 * z0 * z0


@kernel
def gaussian_moments(x: Array, means: Array, precisions: Array | None, shares: Array) -> Array:
    """Per component, the lower triangle of the weighted sum of v v', where v is 1, then the row less its mean."""
    (d, n), k = x.shape, len(means)
    z, y, moments = _scratch(d + 3), _scratch(np.intp(1))[0], np.zeros((k, d + 1, d + 1))
    for begin in range(0, n, BLOCK):
        size = min(BLOCK, n - begin)
        for j in range(k):
            share, sums = shares[j, begin : begin + size], moments[j]
            _centre(x, begin, size, means[j], z)
            if precisions is not None:
                complete(z, size, precisions[j], share, sums)
            s0 = 0.0
            for t in range(size):
                s0 += share[t]
            sums[0, 0] += s0
            for a in range(d):
                s0 = s1 = 0.0
                for t in range(size):
                    weighted = share[t] * z[a, t]
                    y[t] = weighted
                    s0 += weighted
                    s1 += weighted * z[a, t]
                sums[a + 1, 0] += s0
                sums[a + 1, a + 1] += s1
                for b in range(0, a, 4):
                    s0 = s1 = s2 = s3 = 0.0
                    for t in range(size):
                        s0 += y[t] * z[b, t]
                        s1 += y[t] * z[b + 1, t]
                        s2 += y[t] * z[b + 2, t]
                        s3 += y[t] * z[b + 3, t]
                    for c, found in ((b, s0), (b + 1, s1), (b + 2, s2), (b + 3, s3)):
                        if c < a:
                            sums[a + 1, c + 1] += found
    return moments


@kernel
def diagonal_moments(x: Array, means: Array, covariances: Array, shares: Array) -> Array:
    """``gaussian_moments`` without the products of different columns."""
    (d, n), k = x.shape, len(means)
    moments = np.zeros((k, d + 1, d + 1))
    for a in range(d):
        for j in range(k):
            mean, variance, s0, s1, s2 = means[j, a], covariances[j, a, a], 0.0, 0.0, 0.0
            for t in range(n):
                z, share = x[a, t] - mean, shares[j, t]
                s0 += share
                s1 += share * (0.0 if math.isnan(z) else z)
                s2 += share * (variance if math.isnan(z) else z * z)
            moments[j, 0, 0], moments[j, a + 1, 0], moments[j, a + 1, a + 1] = s0, s1, s2
    return moments


@kernel
def poisson_scores(counts: Array, rates: Array, scores: Array) -> None:
    """Add each component's log probability. Large counts take Stirling's form, in which nothing big cancels."""
    factorials, large = np.empty(len(counts)), False
    for t in range(len(counts)):
        factorials[t] = _LOG_FACTORIALS[int(counts[t])] if counts[t] < len(_LOG_FACTORIALS) else 0.0
        large |= counts[t] >= len(_LOG_FACTORIALS)
    for j in range(len(rates)):
        rate, log_rate = rates[j], math.log(rates[j])
        for t in range(len(counts)):
            score = counts[t] * log_rate - rate - factorials[t]
            scores[j, t] += score if counts[t] < len(_LOG_FACTORIALS) else 0.0
        for t in range(len(counts) if large else 0):
            x = counts[t]
            if x >= len(_LOG_FACTORIALS):
                log_ratio = math.log1p((rate - x) / x) if rate > x / 2 else log_rate - math.log(x)
                scores[j, t] += x * log_ratio - (rate - x) - 0.5 * (LOG_TWO_PI + math.log(x)) - 1 / (12 * x)


@kernel
def poisson_sums(counts: Array, shares: Array) -> Array:
    """Each component's weight among the filled cells, and then its weighted sum of them."""
    sums = np.empty((2, len(shares)))
    for j in range(len(shares)):
        weight = total = 0.0
        for t in range(len(counts)):
            x, share = counts[t], shares[j, t]
            weight += share if x >= 0 else 0.0
            total += share * x if x >= 0 else 0.0
        sums[0, j], sums[1, j] = weight, total
    return sums


@kernel
def category_scores(codes: Array, probabilities: Array, scores: Array) -> None:
    """Add each component's log probability. The code -1 is an empty cell."""
    k, states = probabilities.shape
    logs = np.zeros(states + 1)
    for j in range(k):
        if states > len(codes):
            for t in range(len(codes)):
                scores[j, t] += math.log(probabilities[j, codes[t]]) if codes[t] >= 0 else 0.0
            continue
        for state in range(states):
            logs[state + 1] = math.log(probabilities[j, state])
        for t in range(len(codes)):
            scores[j, t] += logs[np.uint64(codes[t] + 1)]  # With no sign, an index needs no test.


@kernel
def category_likelihoods(codes: Array, probabilities: Array) -> Array:
    """Each component's probability of each cell, which is 1 for an empty one."""
    found = np.empty((len(probabilities), len(codes)))
    for j in range(len(probabilities)):
        for t in range(len(codes)):
            found[j, t] = probabilities[j, np.uint64(codes[t])] if codes[t] >= 0 else 1.0
    return found


@kernel
def category_counts(codes: Array, states: int, shares: Array) -> Array:
    """Each component's expected count of each state."""
    counts = np.zeros((len(shares), states))
    if states > FEW_STATES:
        for t in range(len(codes)):
            for j in range(len(shares) if codes[t] >= 0 else 0):
                counts[j, codes[t]] += shares[j, t]
        return counts
    for j in range(len(shares)):
        for state in range(0, states, 2):
            one = other = 0.0
            for t in range(len(codes)):
                code, share = codes[t], shares[j, t]
                one += share if code == state else 0.0
                other += share if code == state + 1 else 0.0
            counts[j, state] = one
            if state + 1 < states:
                counts[j, state + 1] = other
    return counts
