"""Arrays of numbers to and from delimited text, through Arrow.

Arrays cross as buffers, because Arrow's own conversions import pandas, which takes 0.3 seconds.
"""

from collections.abc import Sequence

import numpy as np

_BLOCK = 2**18  # bytes to a thread


def read_columns(text: bytes, separator: str, kinds: Sequence[type]) -> list[np.ndarray]:
    """The columns of `text`, which has no header, as the types `kinds`. Empty lines are skipped.

    Raises:
        ValueError: If a line has another number of cells, or a cell is not of its type.
    """
    import pyarrow
    from pyarrow import csv

    types = {str(column): pyarrow.from_numpy_dtype(kind) for column, kind in enumerate(kinds)}
    copy = pyarrow.BufferOutputStream()  # Arrow's threads may hold it while Python shuts down
    copy.write(text)
    table = csv.read_csv(
        copy.getvalue(),
        csv.ReadOptions(
            column_names=list(types), block_size=_BLOCK, use_threads=len(text) > _BLOCK
        ),
        csv.ParseOptions(delimiter=separator, quote_char=False),
        csv.ConvertOptions(column_types=types, null_values=[]),
    )
    return [np.concatenate([*map(np.from_dlpack, column.chunks)]) for column in table.columns]


def format_rows(columns: list[np.ndarray]) -> bytes:
    """Lines of comma-separated numbers, in the fewest digits that read back exactly.

    NaN is an empty cell.
    """
    import pyarrow
    from pyarrow import csv

    arrays = []
    for column in columns:
        values = np.ascontiguousarray(column, f"{column.dtype.kind}8")
        is_there = np.packbits(values == values, bitorder="little")
        buffers = [pyarrow.py_buffer(is_there), pyarrow.py_buffer(values)]
        kind = pyarrow.from_numpy_dtype(values.dtype)
        arrays.append(pyarrow.Array.from_buffers(kind, len(values), buffers))
    table, text = (
        pyarrow.Table.from_arrays(arrays, [""] * len(arrays)),
        pyarrow.BufferOutputStream(),
    )
    csv.write_csv(table, text, csv.WriteOptions(include_header=False))
    return text.getvalue().to_pybytes()
