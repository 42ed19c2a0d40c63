"""The compiled loops of a supernodal `L S Lᵀ` factor, where `S` holds signs."""

import numpy as np

from geokern.linalg.native import (
    L,
    N,
    T,
    U,
    compiled,
    dgemm,
    dsyrk,
    dtrsm,
    inlined,
    less,
    load,
    store,
    times,
)
from geokern.linalg.symbolic import WIDEST, Supernodes, find_row, shape_of
from geokern.linalg.threads import LANES

_u = np.uint64  # an unsigned index spares numba its check for a negative one


@compiled
def add_entries(panels: np.ndarray, places: np.ndarray, values: np.ndarray, scale: float) -> None:
    for entry in range(len(places)):
        panels[places[entry]] += scale * values[entry]


@compiled
def factorise(
    nodes: Supernodes, panels: np.ndarray, pivots: np.ndarray, begin: int, end: int, tallest: int
) -> None:
    """Left-looking elimination of the supernodes `begin:end`, whose descendants are done."""
    local, where = np.empty(len(pivots), np.uint32), np.empty(WIDEST, np.uint32)
    product, signed = np.empty(tallest * WIDEST), np.empty(WIDEST * WIDEST)
    rows = nodes.rows
    for s in range(begin, end):
        first, width, head, height = shape_of(nodes, s)
        base = nodes.offsets[s]
        for i in range(height):
            local[rows[head + i]] = i * width
        for update in range(nodes.sources[s], nodes.sources[s + 1]):
            d, stop, start = (
                nodes.updates[0, update],
                nodes.updates[1, update],
                nodes.updates[2, update],
            )
            origin, depth, top, tall = shape_of(nodes, d)
            wide, tall, top = stop - start, tall - start, top + start
            source = nodes.offsets[d] + start * depth
            for j in range(wide):
                where[j] = rows[top + j] - first
                for k in range(depth):
                    entry = panels[_u(source + j * depth + k)]
                    signed[_u(j * depth + k)] = entry if pivots[_u(origin + k)] > 0 else -entry
            dgemm(
                (
                    T,
                    N,
                    wide,
                    tall,
                    depth,
                    1.0,
                    signed,
                    depth,
                    panels[source:],
                    depth,
                    0.0,
                    product,
                    wide,
                )
            )
            contiguous = where[wide - 1] - where[0] == wide - 1
            for i in range(tall):
                target = base + local[_u(rows[_u(top + i)])]
                if contiguous:
                    target += where[0]
                    for j in range(wide):
                        panels[_u(target + j)] -= product[_u(i * wide + j)]
                else:
                    for j in range(wide):
                        panels[_u(target + where[j])] -= product[_u(i * wide + j)]
        negative = False
        for j in range(width):
            row = base + j * width
            for k in range(j):
                signed[k] = (
                    panels[_u(row + k)] if pivots[_u(first + k)] > 0 else -panels[_u(row + k)]
                )
            for i in range(j, width):
                other = base + i * width
                entry = panels[_u(other + j)]
                for k in range(j):
                    entry -= panels[_u(other + k)] * signed[k]
                if i == j:
                    pivots[first + j] = np.copysign(np.sqrt(abs(entry)), entry)
                    negative |= entry < 0
                panels[_u(other + j)] = entry / pivots[first + j]
        below = base + width * width
        if height > width:
            dtrsm(
                (
                    L,
                    U,
                    T,
                    N,
                    width,
                    height - width,
                    1.0,
                    panels[base:],
                    width,
                    panels[below:],
                    width,
                )
            )
        for j in range(width * negative):
            if pivots[first + j] < 0:
                for i in range(height - width):
                    panels[below + i * width + j] *= -1


@inlined
def _eliminate(
    block: np.ndarray,
    rows: np.ndarray,
    targets: int,
    count: int,
    sources: int,
    depth: int,
    panels: np.ndarray,
    base: int,
    down: int,
    along: int,
) -> None:
    """`block[rows[targets + i]] -= Σₖ panels[base + i·down + k·along] block[rows[sources + k]]`.

    Three rows at a time fill the vector registers; a short last group repeats its last row.
    """
    for i in range(0, count, 3):
        j, m = min(i + 1, count - 1), min(i + 2, count - 1)
        first, second, third = rows[_u(targets + i)], rows[_u(targets + j)], rows[_u(targets + m)]
        a, b, c = load(block, first), load(block, second), load(block, third)
        for k in range(depth):
            known, at = load(block, rows[_u(sources + k)]), base + k * along
            a = less(a, panels[_u(at + i * down)], known)
            b = less(b, panels[_u(at + j * down)], known)
            c = less(c, panels[_u(at + m * down)], known)
        store(block, first, a)
        store(block, second, b)
        store(block, third, c)


@compiled
def forward(nodes: Supernodes, panels: np.ndarray, block: np.ndarray, which: np.ndarray) -> None:
    """`block ← L⁻¹ block`, where only the supernodes `which` are reached."""
    rows = nodes.rows
    for s in which:
        first, width, head, height = shape_of(nodes, s)
        base = nodes.offsets[s]
        for i in range(width):
            total = load(block, first + i)
            for k in range(i):
                total = less(total, panels[_u(base + i * width + k)], load(block, first + k))
            store(block, first + i, times(1 / panels[_u(base + i * width + i)], total))
        _eliminate(
            block,
            rows,
            head + width,
            height - width,
            head,
            width,
            panels,
            base + width * width,
            width,
            1,
        )


@compiled
def backward(
    nodes: Supernodes, panels: np.ndarray, block: np.ndarray, negative: np.ndarray
) -> None:
    """`block ← L⁻ᵀ S block`, where `negative` lists the columns whose sign is −1."""
    rows = nodes.rows
    for column in negative:
        store(block, column, times(-1.0, load(block, column)))
    for s in range(len(nodes.columns) - 2, -1, -1):
        first, width, head, height = shape_of(nodes, s)
        base = nodes.offsets[s]
        for top in range(width, height, 96):  # a strip of the panel that stays in the first cache
            depth = min(96, height - top)
            _eliminate(
                block, rows, head, width, head + top, depth, panels, base + top * width, 1, width
            )
        for i in range(width - 1, -1, -1):
            total = load(block, first + i)
            for k in range(width - 1, i, -1):
                total = less(total, panels[_u(base + k * width + i)], load(block, first + k))
            store(block, first + i, times(1 / panels[_u(base + i * width + i)], total))


@compiled
def select_inverse(
    nodes: Supernodes, panels: np.ndarray, inverse: np.ndarray, begin: int, end: int, tallest: int
) -> None:
    """The entries of `Z = (LLᵀ)⁻¹` that `L` has, for supernodes whose ancestors are done.

    With `G = L₂₁ L₁₁⁻¹`: `Z₂₁ = −Z₂₂ G` and `Z₁₁ = L₁₁⁻ᵀ L₁₁⁻¹ − Gᵀ Z₂₁` (Takahashi's equations).
    """
    gains, gathered = np.empty(tallest * WIDEST), np.empty(tallest * WIDEST)
    where, rows = np.empty(WIDEST, np.uint32), nodes.rows
    for s in range(end - 1, begin - 1, -1):
        _, width, head, height = shape_of(nodes, s)
        base = nodes.offsets[s]
        for entry in range(width * width):
            gains[entry] = entry % (width + 1) == 0
        for entry in range(width * width, height * width):
            gains[entry] = panels[_u(base + entry)]
        dtrsm((L, U, N, N, width, height, 1.0, panels[base:], width, gains, width))
        start = width
        while start < height:  # Z₂₂ in strips, one for each ancestor that holds some of its columns
            t = nodes.owner[rows[head + start]]
            origin, span, top, tall = shape_of(nodes, t)
            wide = 0
            while start + wide < height and rows[head + start + wide] < origin + span:
                where[wide] = rows[head + start + wide] - origin
                wide += 1
            found = top
            for i in range(height - start):
                found = find_row(rows, found, top + tall, rows[head + start + i])
                source = nodes.offsets[t] + (found - top) * span
                for j in range(wide):
                    gathered[_u(i * wide + j)] = inverse[_u(source + where[j])]
                found += 1
            strip, rest, tall = start * width, (start + wide) * width, height - start
            result = inverse[base + strip :]
            dgemm(
                (
                    N,
                    N,
                    width,
                    tall,
                    wide,
                    -1.0,
                    gains[strip:],
                    width,
                    gathered,
                    wide,
                    1.0,
                    result,
                    width,
                )
            )
            if tall > wide:
                mirrored = gathered[wide * wide :]
                dgemm(
                    (
                        N,
                        T,
                        width,
                        wide,
                        tall - wide,
                        -1.0,
                        gains[rest:],
                        width,
                        mirrored,
                        wide,
                        1.0,
                        result,
                        width,
                    )
                )
            start += wide
        corner, square = inverse[base:], width * width
        dgemm((N, T, width, width, width, 1.0, gains, width, gains, width, 0.0, corner, width))
        if height > width:
            dgemm(
                (
                    N,
                    T,
                    width,
                    width,
                    height - width,
                    -1.0,
                    gains[square:],
                    width,
                    corner[square:],
                    width,
                    1.0,
                    corner,
                    width,
                )
            )
        for i in range(width):  # rounding would otherwise grow an antisymmetric part
            for j in range(i):
                corner[j * width + i] = corner[i * width + j]


@compiled
def forward_sparse(
    nodes: Supernodes,
    panels: np.ndarray,
    starts: np.ndarray,
    links: np.ndarray,
    values: np.ndarray,
    spans: np.ndarray,
    block: np.ndarray,
) -> np.ndarray:
    """`L⁻¹Aᵀ` for a sparse `A`, as a dense `width × span` matrix for each supernode.

    Only the rows `spans[0, s]:spans[1, s]` of `A` reach `s`; its matrix starts at `spans[2, s]`.
    """
    count = len(starts) - 1
    result, which = np.empty(spans[3, -1]), np.empty(spans.shape[1], np.int64)
    for low in range(0, count, LANES):
        high, reached = min(low + LANES, count), 0
        for row in range(low, high):
            for entry in range(starts[row], starts[row + 1]):
                block[links[entry], row - low] = values[entry]
        for s in range(spans.shape[1]):
            if max(low, spans[0, s]) < min(high, spans[1, s]):
                which[reached] = s
                reached += 1
        forward(nodes, panels, block, which[:reached])
        for s in which[:reached]:
            first, width, _, _ = shape_of(nodes, s)
            for i in range(width):
                target = spans[2, s] + i * (spans[1, s] - spans[0, s]) - spans[0, s]
                for row in range(max(low, spans[0, s]), min(high, spans[1, s])):
                    result[target + row] = block[first + i, row - low]
                for lane in range(LANES):
                    block[first + i, lane] = 0.0
    return result


@compiled
def multiply_halves(
    nodes: Supernodes,
    left: np.ndarray,
    left_spans: np.ndarray,
    right: np.ndarray,
    right_spans: np.ndarray,
    result: np.ndarray,
    symmetric: bool,
) -> None:
    """Add `leftᵀ right` for two results of `forward_sparse`; the lower half only if symmetric."""
    flat, stride, s = result.reshape(-1), result.shape[1], 0
    while s < left_spans.shape[1]:
        low, high, start = left_spans[0, s], left_spans[1, s], left_spans[2, s]
        near, far, other = right_spans[0, s], right_spans[1, s], right_spans[2, s]
        first, s = nodes.columns[s], s + 1
        while (  # the pieces of one separator have the same rows, and make one deep product
            s < left_spans.shape[1]
            and left_spans[0, s] == low
            and left_spans[1, s] == high
            and right_spans[0, s] == near
            and right_spans[1, s] == far
        ):
            s += 1
        tall, wide, depth = high - low, far - near, nodes.columns[s] - first
        if tall and wide:
            corner = flat[low * stride + near :]
            if symmetric:
                dsyrk((U, N, tall, depth, 1.0, left[start:], tall, 1.0, corner, stride))
            else:
                dgemm(
                    (
                        N,
                        T,
                        wide,
                        tall,
                        depth,
                        1.0,
                        right[other:],
                        wide,
                        left[start:],
                        tall,
                        1.0,
                        corner,
                        stride,
                    )
                )


@compiled
def mirror(matrix: np.ndarray) -> None:
    """Copy the lower half of a square matrix onto the upper half."""
    for top in range(0, len(matrix), 32):
        for j in range(min(top + 32, len(matrix))):
            for i in range(max(top, j + 1), min(top + 32, len(matrix))):
                matrix[j, i] = matrix[i, j]


@compiled
def add_shuffled(
    result: np.ndarray, scale: float, matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> None:
    """`result += scale · matrix[rows][:, columns]`."""
    for i in range(len(rows)):
        for j in range(len(columns)):
            result[i, j] += scale * matrix[rows[i], _u(columns[j])]
