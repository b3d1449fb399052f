"""compare_tables.py TRACE DIR: the Python module's tables equal the CSV files in DIR."""

import sys
import warnings

import pandas
import polars
import vesper_profiler

warnings.simplefilter("ignore")
trace = vesper_profiler.read(sys.argv[1])
for name in ["samples", "spans", "metrics", "messages"]:
    table = getattr(trace, name)
    ours, theirs = table.to_pandas(), pandas.read_csv(f"{sys.argv[2]}/{name}.csv")
    assert len(ours) == len(theirs) == len(polars.from_arrow(table)), name
    for column in theirs.dropna(axis="columns", how="all"):
        left, right = (frame[column].astype(object).fillna("") for frame in (ours, theirs))
        # CSV guards a text that could be a formula, and may have a number for a text.
        left = left.map(lambda it: it.replace("\n", "\\n") if isinstance(it, str) else it)
        same = [a == b or str(a) == str(b).lstrip("'") for a, b in zip(left, right, strict=True)]
        assert all(same), (name, column, left[same.index(False)], right[same.index(False)])
    print(name, len(ours))
print("findings", *trace.findings["id"].to_pylist())
