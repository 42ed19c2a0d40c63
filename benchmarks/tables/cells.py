"""Markdown, and how figures are written in it."""

from typing import Any

from benchmarks.harness import Figures

_STYLES = {
    "RMSE": ("RMSE", "#.4g"),
    "MAE": ("MAE", "#.4g"),
    "CRPS": ("CRPS", ".3f"),
    "log likelihood": ("log likelihood", ".2f"),
    "covered": ("coverage", ".1%"),
    "accuracy": ("accuracy", ".3f"),
    "balanced": ("balanced", ".3f"),
    "confidence": ("mean confidence", ".3f"),
    "residual": ("residual", ".0e"),
    "skew": ("orthonormal to", ".0e"),
    "vertices": ("vertices", ","),
}


def table(rows: list[dict[str, Any]]) -> str:
    """Markdown, with the columns of the first row."""
    lines = [
        list(rows[0]),
        ["---"] * len(rows[0]),
        *([row[name] for name in rows[0]] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def findings(rows: dict[str, str]) -> str:
    return table([{"check": check, "result": result} for check, result in rows.items()])


def seconds(figures: Figures, key: str = "seconds") -> str:
    value = figures[key]
    if value >= 100:
        return f"{value:,.0f} s"
    return f"{value:.3g} s" if value >= 0.1 else f"{1e3 * value:.2g} ms"


def peak(figures: Figures) -> str:
    return f"{figures['GB']:.1f} GB"


def accuracy(ours: Figures, *peers: Figures) -> str:
    """Each of our scores, with the peers' in brackets. A dash is a score that one peer lacks."""
    parts = []
    for key, (name, style) in _STYLES.items():
        if key in ours:
            theirs = ", ".join(format(own[key], style) if key in own else "–" for own in peers)
            brackets = f" ({theirs})" * any(key in own for own in peers)
            parts.append(f"{name} {ours[key]:{style}}{brackets}")
    return "; ".join(parts)
