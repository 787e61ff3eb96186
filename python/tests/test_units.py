"""The table of units, and the attributes that name a dataset's unit."""

import math

import h5py
import pytest

import calopipe
from calopipe import units
from calopipe.study.compare import main as compare


@pytest.mark.parametrize(
    ("spellings", "size"),
    [
        ("MeV mev MEV Mev", ("MeV", 1)),
        ("GeV gev GEV Gev", ("MeV", 1000)),
        ("keV KeV", ("MeV", 0.001)),
        ("mm MM", ("mm", 1)),
        ("um \u00b5m \u03bcm", ("mm", 0.001)),
        ("cm^3 cm3 cm³", ("mm^3", 1000)),
        ("deg Deg °", ("rad", math.pi / 180)),
        ("meV mEV Mm Ms Mrad Ps MB mb furlong", None),
    ],
)
def test_letter_case_never_changes_the_size(spellings, size):
    assert {units.lookup(unit) for unit in spellings.split()} == {size}


def stored(path, column="energy", **attributes):
    calopipe.write_events(path, hits={column: [[1.5]], "eta": [[0]], "phi": [[0]]})
    with h5py.File(path, "a") as file:
        file["hits"][column].attrs.clear()
        file["hits"][column].attrs.update(attributes)
    return path


@pytest.mark.parametrize(
    "attributes", [{"units": "GeV"}, {"Unit": [b"GeV"]}, {"unit": "", "units": "GeV"}, {"unit": "gev", "Unit": "GeV"}]
)
def test_each_attribute_counts(tmp_path, attributes):
    assert calopipe.read(stored(tmp_path / "a.h5", **attributes)).hits.energy.tolist() == [[1500]]


@pytest.mark.parametrize(
    ("attributes", "message"),
    [({"unit": "meV"}, '"meV"'), ({"Unit": "cm"}, "expected one of eV"), ({"unit": "MeV", "units": "GeV"}, "two")],
)
def test_an_energy_is_converted_or_refused(tmp_path, attributes, message):
    with pytest.raises(calopipe.Error, match=message):
        calopipe.read(stored(tmp_path / "a.h5", **attributes))


def test_a_geometry_is_converted_or_refused(tmp_path):
    cells, links = {"id": [1], "x": [0], "y": [0], "z": [300]}, {"offsets": [0, 0], "cell": [], "kind": []}
    calopipe.write_geometry(tmp_path / "g.h5", cells, ["front"], links)
    with h5py.File(tmp_path / "g.h5", "a") as file:
        file["cells/z"].attrs["units"] = "cm"
        del file["cells/z"].attrs["unit"]
    assert calopipe.read_geometry(tmp_path / "g.h5").cells["z"].tolist() == [3000]
    with h5py.File(tmp_path / "g.h5", "a") as file:
        file["cells/z"].attrs["units"] = "inch"
    with pytest.raises(calopipe.Error, match='/cells/z has the unit "inch"'):
        calopipe.read_geometry(tmp_path / "g.h5")


def test_columns_in_different_units_are_not_compared(tmp_path, capsys):
    sides = [f"{stored(tmp_path / f'{unit}.h5', 'charge', unit=unit)}:hits" for unit in ("pC", "fC")]
    assert compare([*sides, "--columns", "charge"]) == 1
    assert '"pC"' in capsys.readouterr().err


@pytest.mark.parametrize(
    ("first", "second", "status"), [("GeV", "", 1), ("pC", "fC", 1), ("GeV", "keV", 0), ("MeV", "", 0)]
)
def test_files_that_are_read_together_agree_in_their_units(convert, first, second, status):
    column = "charge" if first == "pC" else "energy"
    paths = [stored(f"{number}.h5", column, unit=unit) for number, unit in enumerate((first, second))]
    for order in (paths, paths[::-1]):
        assert (f"/hits/{column} has" in convert(*order, "-o", "out.csv", status=status)) == status
