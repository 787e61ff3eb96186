"""calopipe-calibrate: fits the file that the module `calibrate` reads, from clusters and true particles."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from scipy import optimize, sparse

from calopipe import commands, files, pieces, writing
from calopipe.detector import read_geometry
from calopipe.errors import Error
from calopipe.study import resolution, tables, truth
from calopipe.units import Array
from calopipe.writing import Output

PROGRAM = "calopipe-calibrate"
LEAST_PARTICLES = 100
LEAST_CLUSTERS = 10  # with energy in a sampling, for it to get a weight of its own
_ROUNDS = 6
_SMOOTHNESS = 0.5  # in particles: how strongly neighbouring nodes of the table hold together


@dataclass
class Calibration:
    """calibrated = weighted / response(weighted, |eta|), where weighted = weights . energy_sampling."""

    weights: Array
    empty: Array  # the samplings that had too little energy to fit, and so have the common weight
    energy: Array
    eta: Array
    response: Array  # [energy, eta]

    def basis(self, energy: Array, eta: Array) -> sparse.csr_array:
        """The matrix that interpolates the flattened table at these weighted energies and pseudorapidities."""
        rows = _between(np.log(self.energy), np.log(energy.clip(self.energy[0])))
        columns = _between(self.eta, np.abs(eta))
        corners = [(row * len(self.eta) + column, up * right) for row, up in rows for column, right in columns]
        nodes, shares = (np.concatenate(part) for part in zip(*corners, strict=True))
        points = np.tile(np.arange(len(energy)), len(corners))
        return sparse.csr_array((shares, (points, nodes)), shape=(len(energy), self.response.size))

    def apply(self, energies: Array, eta: Array) -> Array:
        """The calibrated energies of clusters with these energies in each sampling."""
        weighted = energies @ self.weights
        calibrated: Array = weighted / (self.basis(weighted, eta) @ self.response.ravel())
        return calibrated


def _between(nodes: Array, values: Array) -> list[tuple[Array, Array]]:
    """The node below each value and the node above, each with its share."""
    place = np.interp(values, nodes, np.arange(len(nodes)))
    below = place.astype(np.int64)
    return [(below, 1 - (place - below)), (np.minimum(below + 1, len(nodes) - 1), place - below)]


def _nodes(values: Array, most: int) -> Array:
    """Evenly spaced over the values, or just one if those hardly differ."""
    low, high = values.min(), values.max()
    return np.linspace(low, high, most) if high - low > 0.05 and most > 1 else np.array([(low + high) / 2])


def _trust(residuals: Array, true: Array) -> Array:
    """For each particle 1 over the width at its energy, or 0 in the tails, such as showers that leak."""
    trust = np.zeros(len(true))
    for rows in np.array_split(np.argsort(true), min(len(true) // 50, 10)):
        mean, width = resolution.core(residuals[rows])
        width = max(width, 1e-6)
        trust[rows] = (np.abs(residuals[rows] - mean) <= resolution.CORE * width) / width
    return trust


def _fit_weights(shares: Array, target: Array, trust: Array, common: float, empty: Array) -> Array:
    """Least squares without negative weights. A weak pull to the common weight steadies samplings that see little."""
    weights = np.full(len(empty), common)
    rest = target - shares[:, empty] @ weights[empty]
    pulled = np.eye((~empty).sum()) * 2 / common
    matrix = np.vstack([shares[:, ~empty] * trust[:, None], pulled])
    weights[~empty] = optimize.nnls(matrix, np.concatenate([rest * trust, pulled @ weights[~empty]]))[0]
    return weights


def _fit_table(basis: sparse.csr_array, ratios: Array, trust: Array, shape: tuple[int, ...]) -> Array:
    """Least squares, in which a node without particles follows its neighbours."""
    weighted = sparse.diags(trust / np.median(trust[trust > 0])) @ basis
    rows, columns = (np.eye(length) for length in shape)
    steps = np.vstack([np.kron(np.diff(rows, axis=0), columns), np.kron(rows, np.diff(columns, axis=0))])
    normal = (weighted.T @ weighted).toarray() + _SMOOTHNESS * steps.T @ steps
    table: Array = np.linalg.solve(normal, weighted.T @ (ratios * trust / np.median(trust[trust > 0])))
    return table.reshape(shape)


def fit(true: Array, energies: Array, eta: Array, energy_nodes: int = 6, eta_nodes: int = 7) -> Calibration:
    """Fits weights and table in turn. The table is taken at the energy that a particle gives on average, not at the
    one that it gave, so the calibration is linear whatever the spectrum of the sample."""
    if len(true) < LEAST_PARTICLES:
        raise Error(f"too few events for the fit: {len(true)} particles have a cluster, and it needs {LEAST_PARTICLES}")
    shares = energies / true[:, None]
    empty = (energies != 0).sum(axis=0) < LEAST_CLUSTERS
    if not np.isfinite(shares).all() or empty.all() or not np.median(shares.sum(axis=1)) > 0:
        raise Error("energy_sampling of the matched clusters is not finite, or is mostly without energy")
    common = 1 / np.median(shares.sum(axis=1))
    eta = np.abs(eta).clip(max=20)
    weights, expected = np.full(len(empty), common), np.ones(len(true))
    for _ in range(_ROUNDS):
        weights = _fit_weights(shares, expected, _trust(shares @ weights - expected, true), common, empty)
        nodes = np.exp(_nodes(np.log(true * expected), energy_nodes)), _nodes(eta, eta_nodes)
        result = Calibration(weights, empty, *nodes, np.ones([len(axis) for axis in nodes]))
        basis, ratios = result.basis(true * expected, eta), shares @ weights
        result.response = _fit_table(basis, ratios, _trust(ratios - expected, true), result.response.shape)
        if not (result.response > 0).all():
            raise Error("the fitted response is not positive everywhere; use more events or fewer nodes")
        expected = basis @ result.response.ravel()
        expected /= np.median(expected)  # the weights hold the scale, and the table stays near 1
    return result


def write(output: Output, calibration: Calibration, samplings: Sequence[str]) -> None:
    """Writes the file that the module `calibrate` reads."""
    with writing.create(output) as file:
        file.create_dataset("samplings/name", data=list(samplings), dtype=h5py.string_dtype())
        file["samplings/weight"] = calibration.weights
        file["response/energy"] = calibration.energy
        file["response/energy"].attrs["unit"] = "MeV"
        file["response/eta"] = calibration.eta
        file["response/value"] = calibration.response


def _sample(options: argparse.Namespace) -> tuple[truth.Sample, list[str]]:
    geometry = read_geometry(options.geometry)
    names = geometry.samplings["name"]
    pieces.check_together(options.files, complete=False)  # a fit to some of the events is still right
    with ExitStack() as stack:
        pairs = []
        for path in options.files:
            file = stack.enter_context(files.open_file(path, "events"))
            geometry.check(file)
            clusters = tables.open_table(file, options.collection, options.point)
            if "energy_sampling" not in clusters.columns:
                raise Error(f"{clusters} has no column energy_sampling; run with moments.extra=energy_sampling")
            files.require_unit(file[clusters.name]["energy_sampling"], "MeV")
            if file[clusters.name]["energy_sampling"].shape[1:] not in [(len(names),), () if len(names) == 1 else None]:
                raise Error(f"{clusters}: energy_sampling is not of the geometry's {len(names)} samplings")
            pairs.append((clusters, tables.open_table(file, options.particles, options.point)))
        return truth.match(pairs, ["energy_sampling", "eta"], truth.cone_of(options), options.pdg), names


def _run(options: argparse.Namespace) -> None:
    output = Output(Path(options.output), "calibration", PROGRAM, options.force)
    commands.check_outputs([output], [*options.files, options.geometry])
    sample, names = _sample(options)
    true, eta = sample.energy[sample.found], sample.clusters["eta"]
    energies = sample.clusters["energy_sampling"].reshape(len(true), len(names))
    calibration = fit(true, energies, eta, options.energy_nodes, options.eta_nodes)
    write(output, calibration, names)
    if empty := [name for name, flag in zip(names, calibration.empty, strict=True) if flag]:
        reason = f"fewer than {LEAST_CLUSTERS} clusters have energy there, so they get the common weight"
        print(f"{PROGRAM}: warning: the samplings {' '.join(empty)} are empty: {reason}", file=sys.stderr)
    print(f"{len(true)} of {len(sample.energy)} particles have a cluster")
    for name, weight in zip(names, calibration.weights, strict=True):
        print(f"  {name:<16} weight {weight:.4f}")
    for label, measured in (("raw", energies.sum(axis=1)), ("calibrated", calibration.apply(energies, eta))):
        mean, width = resolution.core(measured / true)
        print(f"{label:<10} response {mean:.4f}, width {width:.4f}")
    print(f"wrote {options.output}")


def main(arguments: Sequence[str] | None = None) -> int:
    """The command."""
    parser = argparse.ArgumentParser(prog=PROGRAM, description="Fits a calibration for the module calibrate.")
    parser.add_argument("files", nargs="+", metavar="FILE", help="clusters with energy_sampling, and true particles")
    parser.add_argument("--geometry", required=True, help="the geometry that they come from")
    parser.add_argument("-o", "--output", required=True, help="the calibration file to write")
    commands.add_force_option(parser)
    parser.add_argument("--collection", default="clusters", metavar="NAME", help="the clusters (default: %(default)s)")
    parser.add_argument("--point", type=commands.scan_point, help="the point of a scan: a number, or KEY=VALUE,...")
    for axis, nodes in (("energy", 6), ("eta", 7)):
        text = f"nodes of the response table in {axis} (default: %(default)s)"
        parser.add_argument(f"--{axis}-nodes", type=commands.between(1, 64), default=nodes, metavar="N", help=text)
    truth.add_sample_options(parser)
    options = parser.parse_args(arguments)
    return commands.exit_status(PROGRAM, lambda: _run(options))
