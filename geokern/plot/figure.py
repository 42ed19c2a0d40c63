"""The figure class, and the page that it writes."""

import html
import json
import re
import secrets
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import plotly.io as pio

from geokern.io import atomic

WIDTH = 1000
"""The width in pixels that a figure's own height is chosen for."""

_NOTEBOOK_RENDERERS = {"plotly_mimetype", "jupyterlab", "nteract", "vscode"}  # these run no script
_CONFIG = {"displaylogo": False, "showSendToCloud": False}
_LONG = 100  # entries of a list, or characters of an encoded array, that are worth storing once

_SHARE_CAMERA = """
const plot = document.getElementById('{plot_id}');
const scenes = Object.keys(plot.layout).filter(key => /^scene\\d*$/.test(key));
const moved = event => scenes.filter(scene => event[scene + '.camera']);
plot.on('plotly_relayouting', event => {
  const [leader] = moved(event);
  for (const scene of leader ? scenes.filter(scene => scene !== leader) : []) {
    // A relayout would interrupt the drag, so the others move without one until it ends.
    const full = plot._fullLayout[scene];
    full._scene.setViewport({camera: event[leader + '.camera'], aspectratio: full.aspectratio});
  }
});
// Events come before their move is applied, so the camera is read just after them.
const follow = leaders => leaders.length === 1 && scenes.length > 1 && setTimeout(
  () => Plotly.relayout(plot, Object.fromEntries(
    scenes.map(scene => [scene + '.camera', plot._fullLayout[leaders[0]]._scene.getCamera()]))));
plot.on('plotly_relayout', event => follow(moved(event)));
// For the same reason, plotly reports no camera for the first step of the wheel.
plot.addEventListener('wheel', event => follow(
  scenes.filter(scene => event.target.closest('#' + scene))), {capture: true, passive: true});
"""


def plain(text: Any) -> str:
    """Users' text, spelled so that plotly reads no tag, template or formula in it."""
    return html.escape(str(text), quote=False).replace("%", "&#37;").replace("$", "&#36;")


def label(value: Any) -> str:
    """A time or a coordinate as people write it."""
    if isinstance(value, datetime | np.datetime64) and not pd.isna(stamp := pd.Timestamp(value)):
        clock = stamp.tz_localize(None).isoformat(" ").removesuffix(":00").removesuffix(" 00:00")
        return f"{clock} {stamp.tzname() or ''}".strip()
    return f"{value:.8g}" if isinstance(value, float) else str(value)


class Figure(go.Figure):
    """A plotly figure whose 3D panels share one camera, in a page and in a notebook."""

    def to_html(self, *, post_script: Any = None, **options: Any) -> str:
        """A self-contained page, in which panels store their common geometry once.

        The options are those of `plotly.io.to_html`.
        """
        figure = self.to_dict()
        defaults = {"auto_play": False, "config": dict(_CONFIG), "validate": False}
        theme = figure["layout"].get("template", {}).get("layout", {})
        whole = options.get("full_html", True)
        if height := theme.pop("height", None):
            # The height follows the width, since too tall a panel cuts a shape at its sides.
            most = "97vh" if whole else f"{height}px"
            margins = sum(figure["layout"].get("margin", {}).get(side, 0) for side in "tb")
            fitted = f"min({most}, {margins}px + {100 * (height - margins) / WIDTH:.1f}cqw)"
            defaults["default_height"] = f"max({0.7 * height:.0f}px, {fitted})"
        name, arrays = _take_long_arrays(figure)
        page = pio.to_html(figure, post_script=_with_camera(post_script), **defaults | options)

        def mention(match: re.Match) -> str:
            """An array's first mention is an assignment, and the others are its name."""
            variable, text = f"window.{match[1]}", arrays.pop(match[1], None)
            return variable if text is None else f"({variable}={text})"

        page = re.sub(f'"({name}[0-9]+)"', mention, page)
        return page if whole else f'<div style="container-type: inline-size">{page}</div>'

    def write_html(self, file: Any, **options: Any) -> None:
        """Write `to_html(**options)` to an open file, or to a path in one step."""
        if options.get("include_plotlyjs") == "directory" or options.get("auto_open"):
            scripts = _with_camera(options.pop("post_script", None))
            super().write_html(file, post_script=scripts, **{"auto_play": False} | options)
            return
        options.pop("auto_open", None)
        if hasattr(file, "write"):
            file.write(self.to_html(**options))
        else:
            with atomic(file) as draft:
                draft.write_text(self.to_html(**options), encoding="utf-8")

    def show(self, renderer: str | None = None, **options: Any) -> None:
        """Show the figure in the notebook or the browser."""
        in_notebook = _NOTEBOOK_RENDERERS.intersection((pio.renderers.default or "").split("+"))
        if renderer is None and in_notebook and "scene2" in self.layout:
            from IPython.display import display

            display(self._repr_mimebundle_(), raw=True)
        else:
            scripts = _with_camera(options.pop("post_script", None))
            super().show(renderer, post_script=scripts, **options)

    def _repr_mimebundle_(self, *args: Any, **options: Any) -> dict[str, Any]:
        if "scene2" in self.layout:
            return {"text/html": self.to_html(full_html=False)}
        return super()._repr_mimebundle_(*args, **options)

    def _ipython_display_(self) -> None:
        if pio.renderers.render_on_display and pio.renderers.default:
            self.show()
        else:
            super()._ipython_display_()


def _with_camera(scripts: Any) -> list[str]:
    return [_SHARE_CAMERA, *([scripts] if isinstance(scripts, str) else scripts or [])]


def _take_long_arrays(figure: dict[str, Any]) -> tuple[str, dict[str, str]]:
    """Replace a figure's long arrays by names. Return their prefix, and each one's JSON once."""
    prefix = f"arrays_{secrets.token_hex(8)}_"  # random, so that no label can match it
    names: dict[str, str] = {}
    frames = [trace for frame in figure.get("frames", []) for trace in frame.get("data", [])]
    for trace in figure["data"] + frames:
        for key, value in trace.items():
            if isinstance(value, dict) and len(value.get("bdata", "")) > _LONG:
                # plotly's own encoder spells each "/" of base64 with six characters.
                text = json.dumps(value).replace("<", "\\u003c")
            elif (
                key in ("text", "customdata") and not isinstance(value, str) and len(value) > _LONG
            ):
                text = pio.json.to_json_plotly(value)
            else:
                continue
            trace[key] = names.setdefault(text, f"{prefix}{len(names)}")
    return prefix, {name: text for text, name in names.items()}
