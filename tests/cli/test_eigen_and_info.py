import io
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from geokern.cli import main
from geokern.io import write_mesh
from tests.shapes import icosphere


def test_a_path_has_cosines(geokern, refusal):
    Path("path.txt").write_text("10 20\n30 20\n30 40\n")
    values = np.array(geokern("eigen path.txt --out v.csv --cache kept").out.split(), float)
    np.testing.assert_allclose(values, 2 - 2 * np.cos(np.pi * np.arange(4) / 4), atol=1e-12)
    table, cosine = pd.read_csv("v.csv"), np.cos(np.pi * (np.arange(4) + 0.5) / 4) / 2**0.5
    assert table.node.tolist() == [10, 20, 30, 40] and abs(table.mode_1 @ cosine) == pytest.approx(
        1
    )
    assert len(os.listdir("kept")) == 1 and os.environ.get("GEOKERN_CACHE") != "kept"
    assert "has 4 eigenpairs" in refusal("eigen path.txt --num 5")


def test_a_ball_has_the_spectrum_of_a_sphere(geokern):
    values = np.array(geokern("eigen ball.ply --num 9 --out v.ply").out.split(), float)
    np.testing.assert_allclose(values, [0] + [2] * 3 + [6] * 5, atol=0.2)
    assert b"property double mode_8\n" in Path("v.ply").read_bytes()


def described(geokern, name):
    """The facts by name, and the count of each oddity."""
    rows = [
        (line[2:18].strip(), line[19:]) for line in geokern(f"info {name}").out.splitlines()[1:]
    ]
    odd = [text.split(": ") for key, text in rows if key == "odd"]
    return dict(rows), {what: int(rest.split()[0]) for what, rest in odd}


@pytest.mark.parametrize("name", ["ball.ply", "ball.xyz", "edges.csv", "heights.csv"])
def test_nothing_is_odd_about_a_clean_file(geokern, name):
    assert described(geokern, name)[1] == {}


def test_the_faults_of_a_mesh_are_counted(geokern):
    vertices, faces = icosphere(1)
    faces = np.vstack([faces[0, ::-1], faces[1:], faces[9]])
    sheet = [[5, 0, 0], [6, 0, 0], [5, 1, 0], [6, 0, 0], [5, 1, 0], [6, 1, 0], [9, 9, 9]]
    thin = [[8, 0, 0], [9, 0, 0], [8, 1e-3, 0], [8, -1, 0], [8.5, 0, 0]]
    extra = np.array([[0, 1, 2], [3, 5, 4], [7, 8, 9], [8, 7, 10], [7, 8, 11]]) + 42
    write_mesh("odd.ply", np.vstack([vertices, sheet, thin]), np.vstack([faces, extra]))
    facts, odd = described(geokern, "odd.ply")
    assert facts["connected parts"] == "3, of size 4 to 42" and facts["boundary edges"] == "10"
    assert odd == {
        "vertices in no face": 1,
        "vertices welded to others": 2,
        "repeated or collapsed faces": 1,
        "faces without area": 1,
        "faces with an angle below 1 degree": 1,
        "non-manifold edges": 1,
        "edges between flipped faces": 3,
        "parts apart from the largest": 2,
    }


def test_the_faults_of_a_graph_are_counted(geokern):
    Path("odd.csv").write_text("source,target,weight\n007,b,1\nb,c,1e-9\nd,d,1\n")
    facts, odd = described(geokern, "odd.csv")
    assert (facts["nodes"], facts["edges"]) == ("4", "2") and "text, such as '007'" in facts[
        "labels"
    ]
    assert len(odd) == 4 and set(odd.values()) == {1}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("empty.obj", b""),
        ("cut.ply", b"ply\nformat ascii 1.0\nelement vertex 3\nproperty float x\n"),
        ("huge.off", b"OFF\n1000000000 1 0\n0 0 0\n"),
        ("picture.stl", b"\x89PNG\r\n" + bytes(range(256))),
        ("binary.csv", bytes(range(256))),
        ("line.xyz", b"0 0 0\n1 1 1\n2 2 2\n3 3 3\n"),
    ],
)
def test_a_broken_file_is_one_line_that_names_it(refusal, name, content):
    Path(name).write_bytes(content)
    for command in (f"info {name}", f"eigen {name}", f"fit {name} heights.csv --out p.csv"):
        assert name in refusal(command)


@pytest.mark.parametrize("twin", ["SÃO P", "Sa\u0303o P", "São\u00a0P", "São P.", "São Ｐ"])
def test_labels_that_look_alike_stay_apart_and_are_pointed_out(geokern, twin):
    Path("twins.csv").write_text(f"source,target\nSão P,b\nb,{twin}\n", encoding="utf-8")
    facts, odd = described(geokern, "twins.csv")
    assert facts["nodes"] == "3" and odd == {"labels that look like others": 1}
    assert f"{twin!a} are separate nodes" in geokern("eigen twins.csv").err


def test_a_label_is_shown_on_a_terminal_that_lacks_its_letters(monkeypatch):
    Path("town.csv").write_text("source,target\nSão,b\n", encoding="utf-8")
    monkeypatch.setattr(
        "sys.stdout", io.TextIOWrapper(raw := io.BytesIO(), "ascii", write_through=True)
    )
    assert main(["info", "town.csv"]) == 0 and b"'S\\xe3o'" in raw.getvalue()
