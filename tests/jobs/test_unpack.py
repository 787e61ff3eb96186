"""The module unpack: order, defaults, calibration and checks."""

import numpy as np
import pytest
from harness import barrel, read_events, write_conditions, write_events, write_geometry

JOB = """
    [job]
    geometry = geometry.h5
    [input]
    module = hdf5_input
    files = events.h5
    [cells]
    module = unpack
    [output]
    module = hdf5_output
    file = out.h5
    collections = cells
"""
CELLS = 5000
IDS = np.random.default_rng(1).permutation(CELLS).astype("u8") << np.uint64(51) | np.uint64(7)


@pytest.fixture
def unpack(run_job):
    detector = barrel(50, 100)
    write_geometry("geometry.h5", detector["cells"] | {"id": IDS}, detector["links"])

    def call(events, *arguments, status=0):
        write_events("events.h5", events)
        done = run_job(JOB, *arguments, status=status)
        return done.stderr if status else read_events("out.h5", "cells")

    return call


def random_hits(rng, count):
    return {
        "energy": rng.normal(0, 100, count).astype("f4"),
        "time": rng.normal(0, 5, count).astype("f4"),
        "gain": rng.integers(0, 4, count),
        "quality": rng.integers(0, 65536, count),
        "flags": rng.integers(0, 8, count),
    }


def assert_sorted_by_cell(chosen, events, unpacked):
    for cells, hits, found in zip(chosen, events, unpacked, strict=True):
        assert found["cell"].tolist() == sorted(cells)
        for name in hits.keys() - {"id"}:
            assert np.array_equal(found[name], np.nan_to_num(hits[name])[np.argsort(cells)]), name


def test_hits_in_any_order_come_out_by_index(unpack):
    rng = np.random.default_rng(2)
    chosen = [rng.permutation(CELLS)[:count] for count in (0, 1, 33, CELLS, 0, 1025, CELLS - 1, 2)]
    events = [random_hits(rng, len(cells)) | {"id": IDS[cells]} for cells in chosen]
    assert_sorted_by_cell(chosen, events, unpack(events))


def nearly_in_order(count):
    """Ascending cells; then with two neighbours swapped at the start, in the middle and at the end; then rotated."""
    cells = np.sort(np.random.default_rng(4).permutation(CELLS)[:count])
    swapped = [np.r_[cells[:at], cells[at + 1], cells[at], cells[at + 2 :]] for at in (0, 1023, count - 2)]
    return [cells, *swapped, np.roll(cells, 1), np.roll(cells, -1), cells]


@pytest.mark.parametrize("count", [3000, CELLS])
def test_hits_in_order_or_nearly_keep_their_values(unpack, count):
    rng, chosen = np.random.default_rng(5), nearly_in_order(count)
    events = [random_hits(rng, count) | {"id": IDS[cells]} for cells in chosen]
    events[-1]["time"][1500], events[-1]["flags"][1500] = np.nan, 0
    assert_sorted_by_cell(chosen, events, unpack(events))


def test_full_readout_has_a_row_for_each_cell(unpack):
    hits = random_hits(np.random.default_rng(3), CELLS)
    (found,) = unpack([hits])
    assert found["cell"].tolist() == list(range(CELLS))
    assert all(np.array_equal(found[name], hits[name]) for name in hits)


@pytest.mark.parametrize(
    ("given", "flags", "time"),
    [({}, 0, 0), ({"time": [2.5]}, 1, 2.5), ({"flags": [3]}, 2, 0), ({"flags": [2], "time": [np.nan]}, 2, 0)],
)
def test_absent_columns_have_defaults(unpack, given, flags, time):
    (found,) = unpack([{"id": IDS[:1], "energy": [5]} | given])
    assert [found[name][0] for name in ("flags", "time", "gain", "quality")] == [flags, time, 0, 0]


@pytest.mark.parametrize(("column", "values"), [("adc", np.array([300, 40], "u2")), ("energy", [300, 40])])
def test_calibration_goes_by_cell_and_gain(unpack, column, values):
    pedestal = np.arange(CELLS * 4.0).reshape(1, CELLS, 4)
    bad = (np.arange(CELLS) == 9).astype("u1")[None]
    write_conditions("conditions.h5", pedestal=pedestal, slope=np.arange(CELLS)[None] / 2, dead=bad)
    keys = ("job.conditions=conditions.h5", "cells.pedestal=pedestal", "cells.scale=slope", "cells.bad_cells=dead")
    (found,) = unpack([{"id": IDS[[9, 3]], "gain": [2, 1], column: values}], *keys)
    assert found["energy"].tolist() == [(40 - 13) * 1.5, (300 - 38) * 4.5]
    assert found["flags"].tolist() == [0, 2]


@pytest.mark.parametrize(
    ("hits", "message"),
    [
        ({"id": [IDS[0], 12345], "energy": [1, 2]}, "no cell with the id 12345"),
        ({"id": IDS[[4, 8, 4]], "energy": [1, 2, 3]}, f"two hits have the id {IDS[4]}"),
        ({"id": IDS[:2], "energy": [1, np.nan]}, f"energy of the hit with the id {IDS[1]}"),
        ({"id": IDS[:2], "energy": [-np.inf, 1]}, f"energy of the hit with the id {IDS[0]}"),
        ({"id": IDS[:1], "energy": [1], "time": [np.inf]}, f"time of the hit with the id {IDS[0]}"),
        ({"id": IDS[:1], "energy": [1], "gain": [4]}, "gain above 3"),
        ({"energy": [1, 2, 3]}, "3"),
    ],
)
def test_a_bad_hit_is_named(unpack, tmp_path, hits, message):
    assert message in unpack([hits], status=1)
    assert not (tmp_path / "out.h5").exists()


def test_selected_hits_stand_in_for_the_hits(unpack, run_job):
    unpack([{"id": IDS[:3], "energy": [1, 20, 3]}])
    run_job(
        JOB.replace("[cells]", "[high]\n    module = select\n    collection = hits\n    cuts = energy > 2\n    [cells]")
    )
    assert read_events("out.h5", "cells")[0]["energy"].tolist() == [20, 3]


def test_counts_without_a_calibration_are_refused(unpack):
    assert "name a scale table" in unpack([{"id": IDS[:1], "adc": np.array([1], "u2")}], status=2)


def test_a_missing_table_is_refused(unpack):
    assert '"slope"' in unpack([{"id": IDS[:1], "energy": [1]}], "cells.scale=slope", status=2)
