import hashlib
import zipfile
from io import BytesIO

import numpy as np
import pytest
from numpy.lib import format as npy
from numpy.testing import assert_array_equal

from geokern import io


def test_everything_comes_back(tmp_path):
    header = {"version": 1, "nu": float("inf"), "nodes": ["São", 2**70], "count": np.int64(3)}
    arrays = {
        "kernel/vectors": np.asfortranarray(np.arange(6.0).reshape(2, 3)),
        "scalar": np.array(0.1, "f4"),
        "none": np.empty((0, 3), int),
        "labels": np.array(["007", "é"]),
    }
    io.write_archive(tmp_path / "model", header, arrays)
    found_header, found = io.read_archive(tmp_path / "model")
    assert found_header == header and list(found) == list(arrays)
    for name, array in arrays.items():
        assert_array_equal(found[name], array, strict=True)
        assert found[name].flags.writeable
    with np.load(tmp_path / "model") as theirs:
        assert_array_equal(theirs["arrays/labels"], arrays["labels"])


def test_any_cut_or_changed_byte_is_refused(tmp_path, save, refusal):
    io.write_archive(tmp_path / "model", {"version": 1}, {"a": np.arange(3)})
    data = (tmp_path / "model").read_bytes()
    for place in range(1, len(data)):
        assert "cut off" in refusal(io.read_archive, save("cut", data[:place]))
        changed = data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]
        assert "altered" in refusal(io.read_archive, save("changed", changed))


def test_a_foreign_zip_is_refused(tmp_path, refusal):
    np.savez(tmp_path / "a.npz", a=[1])
    assert "not saved by geokern" in refusal(io.read_archive, tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("kind", "shape", "cause"), [("<f8", (10**12,), "announces more"), ("|O", (1,), "pickle")]
)
def test_a_right_checksum_does_not_excuse_a_bad_array(kind, shape, cause, save, refusal):
    member, stream = BytesIO(), BytesIO()
    npy.write_array_header_2_0(member, {"descr": kind, "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(stream, "w") as archive:
        archive.comment = b"geokern sha256 " + bytes(64)
        archive.writestr("header.json", "{}")
        archive.writestr("arrays/a.npy", member.getvalue())
    data = stream.getvalue()[:-64]
    path = save("model", data + hashlib.sha256(data).hexdigest().encode())
    assert cause in refusal(io.read_archive, path)


def test_what_would_need_pickle_is_not_written(tmp_path):
    with pytest.raises(ValueError, match="Python objects"):
        io.write_archive(tmp_path / "model", {}, {"a": np.array([{}])})
    with pytest.raises(ValueError, match="JSON"):
        io.write_archive(tmp_path / "model", {"a": {1}}, {})
    assert not list(tmp_path.iterdir())
