import os
from pathlib import Path

import pytest

from geokern.cli import main

BALL = "fit ball.ply heights.csv"


@pytest.mark.parametrize(
    "command",
    [
        f"{BALL} --out heights.csv",
        f"{BALL} --out ./folder/../ball.ply",
        f"{BALL} --out soft.csv",
        f"{BALL} --out hard.csv",
        f"{BALL} --save ball.ply",
        f"{BALL} --plot heights.csv",
        f"{BALL} --at nodes.csv --out nodes.csv",
        f"{BALL} --out p.csv --save p.csv",
        f"{BALL} --out p.csv --save P.CSV",
        f"{BALL} --out p.csv --save dangling",
        "fit ball.ply soft.csv --out heights.csv",
        "fit edges.csv observations.csv --positions nodes.csv --out nodes.csv",
        "predict nodes.csv --out nodes.csv",
        "sample ball.ply --out ball.ply",
        "eigen edges.csv --out edges.csv",
    ],
)
def test_an_output_never_replaces_an_input_or_another_output(refusal, command):
    Path("folder").mkdir()
    os.symlink("heights.csv", "soft.csv")
    os.symlink("p.csv", "dangling")
    os.link("heights.csv", "hard.csv")
    assert "would overwrite" in refusal(command)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (BALL, "nothing would be written"),
        (f"{BALL} --out p.csv --save missing/model", "folder does not exist"),
        (f"{BALL} --save .", "ordinary"),
        (f"{BALL} --out p.xlsx", ".csv"),
        (f"{BALL} --plot p.png", ".html"),
        (f"{BALL} --out {'p' * 300}.csv", "too long"),
        (f"{BALL} --at heights.csv --out p.ply", "use .csv"),
        (f"{BALL} --at heights.csv --save model", "--out"),
        ("fit edges.csv observations.csv --out p.vtu", "use .csv"),
    ],
)
def test_an_output_is_checked_before_the_fit(refusal, command, cause):
    assert cause in refusal(command)


def test_an_empty_name_is_not_skipped():
    assert main([*BALL.split(), "--out", "p.csv", "--save", ""]) == 2
    assert not Path("p.csv").exists()


def test_a_full_disk_leaves_the_old_result(refusal, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    Path("p.csv").write_text("an earlier result")
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in refusal("eigen ball.ply --out p.csv")
