import base64
import io
import pickle
import sys
from types import SimpleNamespace

import numpy as np
import plotly.io as pio
import pytest

import geokern as gk


@pytest.fixture
def figure(sheet):
    return gk.plot.field(sheet, np.random.default_rng(0).normal(size=(61, 3)))


def test_a_page_stores_common_geometry_once(figure):
    page = figure.to_html(include_plotlyjs=False)
    for array in (figure.data[0].x, figure.data[1].i, figure.data[2].intensity):
        assert page.count(base64.b64encode(array).decode()) == 1


def test_every_way_out_links_the_cameras(figure, tmp_path, monkeypatch):
    stream, shown = io.StringIO(), []
    figure.write_html(stream, include_plotlyjs=False, post_script="mine()")
    pickle.loads(pickle.dumps(figure)).write_html(tmp_path / "a.html", include_plotlyjs=False)
    figure.write_html(tmp_path / "b.html", include_plotlyjs="directory")
    notebook = SimpleNamespace(display=lambda bundle, raw: shown.append(bundle["text/html"]))
    monkeypatch.setitem(sys.modules, "IPython.display", notebook)
    monkeypatch.setattr(pio.renderers, "_default_name", "plotly_mimetype")
    figure.show()
    figure._ipython_display_()
    pages = [stream.getvalue(), *shown, *(path.read_text() for path in tmp_path.glob("*.html"))]
    assert ["scene + '.camera'" in page for page in pages] == [True] * 5
    assert "mine()" in pages[0]


def test_the_page_of_a_whole_cortex_is_under_30_mb(real_data, tmp_path):
    mesh = gk.Mesh.load(real_data / "meshes" / "S1_pial_lh.ply")
    values = np.random.default_rng(0).normal(size=(len(mesh), 5))
    gk.plot.field(mesh, values).write_html(tmp_path / "cortex.html")
    assert (tmp_path / "cortex.html").stat().st_size < 30e6
