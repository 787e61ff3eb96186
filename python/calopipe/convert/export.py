"""Writing ROOT, Parquet and CSV files."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import uproot
from uproot.writing import identify

from calopipe import reading, units, writing
from calopipe.convert.options import Options
from calopipe.detector import Geometry
from calopipe.errors import Error
from calopipe.events import Batch
from calopipe.results import Histogram
from calopipe.units import Array
from calopipe.writing import ATTRIBUTES_KEY, UNITS_KEY, Output


def with_cell_ids(batches: Iterable[Batch], geometry: Geometry) -> Iterator[Batch]:
    """Adds the detector's ids: `id` beside `cell`, and `seed_id` beside `seed_cell`."""
    ids = geometry.cells["id"]
    for batch in batches:
        for name, table in batch.collections.items():
            for column in [column for column in table.columns if re.fullmatch(r"(.*_)?cell", column)]:
                if (cells := table.columns[column]).dtype.kind == "u":
                    if (cells >= len(ids)).any():
                        raise Error(f"{name}/{column} has the index {cells.max()}; the geometry has {len(ids)} cells")
                    table.columns.setdefault(column.removesuffix("cell") + "id", ids[cells])
        yield batch


def _unit_map(batch: Batch, separator: str) -> str:
    tables = batch.collections.items()
    return json.dumps({f"{name}{separator}{c}": t.unit(c) for name, t in tables for c in t.columns if t.unit(c)})


def _attribute_map(batch: Batch) -> str:
    return json.dumps({name: table.attributes for name, table in batch.collections.items() if table.attributes})


def _identifier(name: str) -> str:
    return re.sub(r"\W", "_", name.replace("@", "_at"), flags=re.ASCII)


def _branches(batch: Batch) -> dict[str, Any]:
    branches: list[tuple[str, Any]] = list(batch.events.items())
    for name, table in batch.collections.items():
        if table.columns:
            columns = {_identifier(key): ak.unflatten(values, table.counts) for key, values in table.columns.items()}
            branches.append((name, ak.zip(columns, depth_limit=2)))
        branches += [(f"{name}_scalars_{key}", values) for key, values in table.scalars.items()]
    named = {_identifier(name): ak.Array(values) for name, values in branches}
    if len(named) < len(branches):
        raise Error(f"ROOT cannot tell some of {', '.join(name for name, _ in branches)} apart; use --collections")
    return named


def _with_root_flow(values: Array) -> Array:
    """ROOT counts NaN as overflow, and stores x as the faster axis."""
    for axis, length in enumerate(values.shape):
        values = np.add.reduceat(values.astype(np.float64), np.arange(length - 1), axis)
    return values.T.ravel()


def _root_histogram(name: str, histogram: Histogram) -> Any:
    """A TH1D or TH2D. Its statistics come from the centres of the bins."""
    variances = np.nan_to_num(histogram.variances_with_flow)
    unknown = bool(np.isnan(histogram.variances_with_flow).any())
    axes = [
        identify.to_TAxis(f"{axis}axis", _heading(label, unit), len(edges) - 1, edges[0], edges[-1], edges)
        for axis, label, unit, edges in zip("xy", histogram.labels, histogram.units, histogram.edges, strict=False)
    ]
    counts, total = histogram.counts.astype(float), float(histogram.with_flow.sum(dtype=float))
    centres = np.meshgrid(*((edges[1:] + edges[:-1]) / 2 for edges in histogram.edges), indexing="ij")
    terms = [term for centre in centres for term in (centre, centre**2)] + [np.prod(centres, 0)] * (len(axes) - 1)
    entries = total**2 / variances.sum() if variances.any() else abs(total)  # with weights, the effective number
    sums = [entries, counts.sum(), np.nansum(histogram.errors**2), *((counts * term).sum() for term in terms)]
    title = f"{name} (its file has no uncertainties)" if unknown else name
    make = identify.to_TH1x if len(axes) == 1 else identify.to_TH2x
    return make(None, title, _with_root_flow(histogram.with_flow), *sums, _with_root_flow(variances), *axes)


def write_root(output: Output, batches: Iterable[Batch], histograms: Mapping[str, Histogram]) -> None:
    """A TTree `events` with an entry for each event and branches NAME_COLUMN, and the histograms."""
    with writing.replacing(output) as part, part.open("r+b") as stream, uproot.recreate(stream) as file:
        tree = None
        for batch in batches:
            branches = _branches(batch)
            if tree is None:
                tree = file.mktree("events", {name: array.type.content for name, array in branches.items()})
                file[UNITS_KEY] = _unit_map(batch, "_")
                file[ATTRIBUTES_KEY] = _attribute_map(batch)
            if len(batch):
                tree.extend(branches)
        for name, histogram in histograms.items():
            file[_identifier(name)] = _root_histogram(name, histogram)


def write_parquet(output: Output, batches: Iterable[Batch]) -> None:
    """A row for each event, nested as calopipe.read nests it."""
    with writing.replacing(output) as part:
        writer = None
        try:
            for batch in batches:
                table = ak.to_arrow_table(reading.to_awkward(batch), extensionarray=False)
                schema = table.schema.with_metadata(
                    {UNITS_KEY: _unit_map(batch, "."), ATTRIBUTES_KEY: _attribute_map(batch)}
                )
                writer = writer or pq.ParquetWriter(part, schema, compression="zstd")
                writer.write_table(table.cast(writer.schema))
        finally:
            if writer:
                writer.close()


def as_text(word: str) -> str:
    """Marks text that a spreadsheet would take for a formula or a number."""
    return f"'{word}" if re.match(r"\s*[=+\-@'\d.]", word) else word


def _heading(name: str, unit: str) -> str:
    return f"{name} [{unit}]" if unit else name


def _write_rows(output: Output, tables: Iterable[dict[str, Array]]) -> None:
    with writing.replacing(output) as part, part.open("w", encoding="utf-8", newline="") as stream:
        for number, table in enumerate(tables):
            if number == 0:
                csv.writer(stream, lineterminator="\n").writerow(map(as_text, table))
                stream.flush()
            columns = [list(map(as_text, v)) if v.dtype.kind == "U" else v for v in table.values()]
            rows = pa.table(columns, names=list(table))
            pyarrow.csv.write_csv(rows, stream.buffer, pyarrow.csv.WriteOptions(include_header=False))


def _csv_collection(batch: Batch, options: Options) -> str | None:
    names = options.collections or [name for name in batch.collections if not name.endswith(reading.MEMBERS)]
    if not options.collections and len(names) > 1 and "particles" in names:
        names.remove("particles")
    if "hits" in batch.collections and not set(names) <= set(batch.collections):
        names = ["hits"]  # --collections named those of an EDM4hep file
    if len(names) > 1:
        raise Error(f"a CSV file holds one collection; choose one of {', '.join(names)} with --collections")
    if others := [name for name in batch.collections if name not in names]:
        options.report.note(f"a CSV file holds one collection, so this one lacks {', '.join(others)}")
    return names[0] if names else None


def _csv_rows(batch: Batch, options: Options) -> dict[str, Array]:
    name = _csv_collection(batch, options)
    if name is None:
        return batch.events
    table = batch.collections[name]
    if "deposits" in table.attributes:
        options.report.note(f"a CSV file cannot mark {name} as simulated deposits; they still need a sampling fraction")
    if not table.counts.all():
        options.report.note(f"events without {name} have no row in a CSV file; Parquet and ROOT files keep them")
    columns = [(key, "", np.repeat(values, table.counts, 0)) for key, values in batch.events.items()]
    columns += [(key, "", np.repeat(values, table.counts, 0)) for key, values in table.scalars.items()]
    if name + reading.MEMBERS in batch.collections:  # the number by which the members name their cluster
        columns.append(("cluster", "", table.places()))
    rows: dict[str, Array] = {}
    for key, unit, values in [*columns, *((key, table.unit(key), values) for key, values in table.columns.items())]:
        key = f"{name}_{key}" if _heading(key, unit) in rows else key
        parts = {key: values} if values.ndim == 1 else {f"{key}_{i}": values[:, i] for i in range(values.shape[1])}
        rows |= {_heading(part, unit): column for part, column in parts.items()}
    return rows


def write_csv(output: Output, batches: Iterable[Batch], options: Options) -> None:
    """A row for each row of one collection, after the values of its event."""
    _write_rows(output, (_csv_rows(batch, options) for batch in batches))


def write_cells(output: Output, geometry: Geometry) -> None:
    """A geometry's cells as a CSV or Parquet table that --geometry reads again."""
    table = {"id": geometry.cells["id"]} | geometry.names()
    numbers = {name: values for name, values in geometry.cells.items() if name not in table}
    table |= {_heading(name, units.UNITS.get(name, "")): values for name, values in numbers.items()}
    if geometry.from_hits:  # so that they are not taken for a whole detector
        table["from_hits"] = np.ones(len(table["id"]), np.uint8)
    if output.kind == "csv":
        _write_rows(output, [table])
    else:
        with writing.replacing(output) as part:
            pq.write_table(pa.table(table), part, compression="zstd")
