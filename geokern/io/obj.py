"""Wavefront OBJ: the `v` and `f` lines of all objects, with texture and normal indices dropped."""

import re
from pathlib import Path

import numpy as np

from geokern.io.failures import contents
from geokern.io.polygons import Polygons
from geokern.io.scanning import blocks, offsets, parse_rows, unix_lines, word_starts

_FEW = 10


def read_obj(file: Path) -> Polygons:
    text = unix_lines(contents(file, growth=5))
    if b"\0" in text.rstrip(b"\0"):
        raise ValueError("holds binary data, and an OBJ file is text; check the file's ending")
    if b"#" in text:
        text = re.sub(rb"#.*", b"", text)
    parts: list[Polygons] = []
    seen = 0
    for block in blocks(text.replace(b"\\\n", b" ") or b"\n"):
        parts.append(_read_block(block, seen))
        seen += len(parts[-1].vertices)
    mesh = Polygons(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))
    if text[text.rfind(b"\n") + 1 :].startswith(b"f"):
        _check_is_whole(mesh)
    return mesh


def _check_is_whole(mesh: Polygons) -> None:
    """OBJ has no counts, but a file that stops inside its faces leaves vertices unused."""
    unused = len(mesh.vertices) - np.isin(np.arange(len(mesh.vertices)), mesh.corners).sum()
    if unused > _FEW:
        raise ValueError(
            f"stops in the middle of a line with {unused:,} vertices in no face, so it seems cut "
            "off; if it is whole, end it with a line break"
        )


def _read_block(block: bytes, seen: int) -> Polygons:
    """The vertices and faces on some whole lines, which come after `seen` vertices."""
    letters = np.frombuffer(bytearray(b"\n" + block + b"\nx\n"), np.uint8)
    words = word_starts(letters)
    # A line runs from its first word to the next line's; the "x" above closes the last one.
    following = np.searchsorted(words, np.flatnonzero(letters == ord("\n"))[:-1])
    heads = words[following[np.diff(following, prepend=-1) > 0]]
    keywords = np.where(letters[heads + 1] <= ord(" "), letters[heads], 0)[:-1]
    letters[heads] = ord(" ")
    is_vertex, is_face = keywords == ord("v"), keywords == ord("f")

    def lines(chosen: np.ndarray) -> bytes:
        return letters[heads[0] : heads[-1]][np.repeat(chosen, np.diff(heads))].tobytes()

    values, widths = parse_rows(lines(is_vertex))
    corners, sizes = parse_rows(re.sub(rb"/\S*", b"", lines(is_face)), whole=True)
    widths, sizes = widths[widths > 0], sizes[sizes > 0]
    if len(widths) != is_vertex.sum() or (widths < 3).any() or len(sizes) != is_face.sum():
        raise ValueError("has a 'v' or 'f' line with too few numbers; it is cut off or damaged")
    if (corners == 0).any():
        raise ValueError("has a face with vertex 0, and OBJ counts from 1")
    if (corners < 0).any():  # counted back from the last vertex above the face
        above = np.repeat(seen + np.cumsum(is_vertex)[is_face], sizes)
        corners = np.where(corners < 0, corners + above + 1, corners)
    return Polygons(values[offsets(widths)[:, None] + np.arange(3)], corners - 1, sizes)
