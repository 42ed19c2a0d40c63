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
    last_line = text[text.rfind(b"\n") + 1 :].lstrip()
    if last_line.startswith((b"f", b"v")) and (sign := _sign_of_a_cut(mesh, last_line)):
        raise ValueError(
            f"stops in the middle of a line with {sign}, so it seems cut off; if it is whole, end "
            "it with a line break"
        )
    return mesh


def _sign_of_a_cut(mesh: Polygons, last_line: bytes) -> str | None:
    """What shows that a file without a final line break is incomplete, since OBJ has no counts."""
    if not len(mesh.sizes):
        return None
    unused = len(mesh.vertices) - np.isin(np.arange(len(mesh.vertices)), mesh.corners).sum()
    if unused > _FEW:
        return f"{unused:,} vertices in no face"
    if not last_line.startswith(b"f"):
        return None
    corners = last_line.split()[1:]
    is_short = len(mesh.sizes) > _FEW and mesh.sizes[-1] < mesh.sizes[:-1].min()
    if is_short or len({corner.rstrip(b"/").count(b"/") for corner in corners}) > 1:
        return "an unfinished face"
    return "a face that reaches across the surface" if _has_stray_corner(mesh) else None


def _has_stray_corner(mesh: Polygons) -> bool:
    """Whether the last corner, as after losing digits, shares no face with its face's others."""
    size = mesh.sizes[-1]
    earlier, last = mesh.corners[:-size], mesh.corners[-size:]
    face = np.repeat(np.arange(len(mesh.sizes) - 1), mesh.sizes[:-1])
    around = earlier[np.isin(face, face[earlier == last[-1]])]
    could_go_on = 10 * (last[-1] + 1) <= len(mesh.vertices)
    return bool(could_go_on and len(around) and not np.isin(last[:-1], around).any())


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
