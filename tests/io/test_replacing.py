import subprocess
import sys

import numpy as np
import pytest

from geokern import io


def test_the_old_file_stays_until_success(save):
    path = save("a.csv", "old")
    with pytest.raises(KeyboardInterrupt), io.atomic(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    with io.atomic(path) as draft:
        draft.write_text("new")
        assert path.read_text() == "old" and draft.suffix == ".csv"
    assert path.read_text() == "new" and list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions and links")
def test_permissions_and_links_are_those_of_an_ordinary_write(tmp_path, save):
    ordinary, new, link = save("ordinary", "old"), tmp_path / "new", tmp_path / "link"
    io.write_table(new, {"a": [1]})
    assert new.stat().st_mode == ordinary.stat().st_mode
    ordinary.chmod(0o600)
    link.symlink_to(ordinary)
    io.write_table(link, {"a": [1]})
    assert link.is_symlink() and ordinary.read_text() == "a\n1\n"
    assert ordinary.stat().st_mode & 0o777 == 0o600


def test_an_impossible_target_is_refused(tmp_path, refusal):
    assert "folder" in refusal(io.write_table, tmp_path / "gone" / "a.csv", columns={"a": [1]})
    assert "ordinary" in refusal(io.write_table, tmp_path, columns={"a": [1]})


WRITER = """
import itertools, sys, numpy as np
from geokern import io
for turn in itertools.count():
    io.write_archive(sys.argv[1], {"turn": turn}, {"a": np.full(200_000, turn)})
    if not turn:
        print(flush=True)
"""
STALLED_WRITER = """
import os, sys
from geokern import io
os.fsync = lambda _: (print(flush=True), sys.stdin.read())
io.write_archive(sys.argv[1], {"turn": 1}, {})
"""


def start(program, path):
    command = [sys.executable, "-c", program, path]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def test_a_kill_during_a_save_leaves_the_old_file(tmp_path):
    io.write_archive(tmp_path / "model", {"turn": 0}, {})
    with start(STALLED_WRITER, tmp_path / "model") as writer:
        assert writer.stdout.readline()
        writer.kill()
    assert io.read_archive(tmp_path / "model") == ({"turn": 0}, {})


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot replace a file that is open")
def test_readers_see_whole_files_while_two_processes_write_and_die(tmp_path):
    def check():
        header, arrays = io.read_archive(tmp_path / "model")
        assert np.array_equal(arrays["a"], np.full(200_000, header["turn"]))

    with start(WRITER, tmp_path / "model") as one, start(WRITER, tmp_path / "model") as other:
        try:
            assert one.stdout.readline() and other.stdout.readline()
            for _ in range(40):
                check()
            assert one.poll() is None and other.poll() is None
        finally:
            one.kill()
            other.kill()
    check()
