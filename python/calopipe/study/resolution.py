"""Response, efficiency and resolution against the true energy, and the usual three-term fit."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special, stats

from calopipe.errors import Error
from calopipe.units import Array

GEV = 1000.0
CORE = 2.5  # standard deviations: the part of a peak that gives its mean and width
LEAST_ENTRIES = 20
TERMS = ("stochastic", "noise", "constant")
_RESAMPLES = 200
_FEW_ENERGIES = 20


@dataclass
class Curves:
    """Energies are the mean true ones of the bins, in MeV. A measured value is a row of (value, uncertainty).

    Bins with too few clusters have an efficiency alone. The fit is
    resolution^2 = stochastic^2 / E + noise^2 / E^2 + constant^2, with E and so the noise in GeV.
    """

    efficiency_energy: Array
    efficiency: Array  # rows of (value, lower end, upper end)
    energy: Array
    response: Array
    resolution: Array
    terms: Array  # a row for each of TERMS
    chi2: float
    freedom: int

    def fitted(self, energy: Array) -> Array:
        """The fitted resolution at energies in MeV."""
        curve: Array = np.sqrt(_powers(energy) @ self.terms[:, 0] ** 2)
        return curve


def _powers(energy: Array) -> Array:
    return np.stack([GEV / energy, (GEV / energy) ** 2, np.ones_like(energy)], axis=1)


def core(values: Array) -> tuple[float, float]:
    """Mean and standard deviation of the Gaussian that has the same core as the values. Tails do not pull them."""
    shrink = np.sqrt(1 - CORE * np.sqrt(2 / np.pi) * np.exp(-(CORE**2) / 2) / special.erf(CORE / np.sqrt(2)))
    low, mean, high = np.quantile(values, [0.1587, 0.5, 0.8413], method="nearest")
    width = (high - low) / 2
    for _ in range(10):
        inside = values[np.abs(values - mean) <= CORE * width]
        if len(inside) > 1:
            mean, width = inside.mean(), inside.std(ddof=1) / shrink
    return float(mean), float(width)


def _measure(ratios: Array, random: np.random.Generator) -> Array:
    """Rows of (value, uncertainty) for the response and the relative resolution, by the bootstrap."""
    draws = min(len(ratios), 5000)
    peaks = np.array([core(ratios), *(core(random.choice(ratios, draws)) for _ in range(_RESAMPLES))])
    if not (peaks[:, 0] > 0).all():
        raise Error("the response is not positive, so there is no relative resolution")
    peaks[:, 1] /= peaks[:, 0]
    return np.stack([peaks[0], peaks[1:].std(axis=0) * np.sqrt(draws / len(ratios))], axis=1)


def energy_bins(energy: Array, bins: int) -> Array:
    """Each energy's bin: one for each beam energy if there are only a few, or else equal in the logarithm."""
    beams, places = np.unique(energy.astype(np.float32), return_inverse=True)
    if len(beams) <= _FEW_ENERGIES:
        return places
    found: Array = np.digitize(energy, np.geomspace(energy.min(), energy.max(), bins + 1)[1:-1])
    return found


def _fit(powers: Array, resolution: Array, random: np.random.Generator) -> tuple[Array, float]:
    """The terms' squares enter linearly and cannot be negative. Refits of smeared points give the uncertainties."""
    squares, relative = resolution[:, 0] ** 2, 2 * resolution[:, 1] / resolution[:, 0]

    def solve(measured: Array, error: Array) -> Array:
        solution: Array = optimize.nnls(powers / error[:, None], measured / error)[0]
        return solution

    model = squares
    for _ in range(3):  # errors that scale with the measured values would favour the low ones
        solution = solve(squares, relative * model)
        model = powers @ solution
    error = relative * model
    smeared = np.sqrt([solve(random.normal(model, error), error) for _ in range(5 * _RESAMPLES)])
    spread = np.sqrt(((smeared - np.sqrt(solution)) ** 2).mean(axis=0))
    return np.stack([np.sqrt(solution), spread], axis=1), float((((squares - model) / error) ** 2).sum())


def _efficiency(found: Array) -> list[float]:
    interval = stats.binomtest(int(found.sum()), len(found)).proportion_ci(0.6827, "wilson")
    return [found.mean(), min(interval.low, found.mean()), max(interval.high, found.mean())]


def measure(true: Array, found: Array, measured: Array, bins: int = 8) -> Curves:
    """The curves of particles with the energies `true`, of which those `found` were `measured`."""
    places = energy_bins(true, bins)
    used = np.unique(places)
    filled = [places[found] == place for place in used if (places[found] == place).sum() >= LEAST_ENTRIES]
    if len(filled) <= len(TERMS):
        raise Error(
            f"too few events for the fit: it needs {len(TERMS) + 1} energy bins with {LEAST_ENTRIES} matched particles "
            f"each and has {len(filled)}; {found.sum()} of {len(true)} particles are matched"
        )
    if not np.isfinite(measured).all():
        raise Error("a matched cluster's energy is not finite")
    random = np.random.default_rng(1)
    energy = true[found]
    peaks = np.array([_measure(measured[rows] / energy[rows], random) for rows in filled])
    if not (peaks[:, 1] > 0).all():
        raise Error("the measured energies do not spread in some energy bin, so there is no resolution to fit")
    terms, chi2 = _fit(np.array([_powers(energy[rows]).mean(axis=0) for rows in filled]), peaks[:, 1], random)
    return Curves(
        np.array([true[places == place].mean() for place in used]),
        np.array([_efficiency(found[places == place]) for place in used]),
        np.array([energy[rows].mean() for rows in filled]),
        peaks[:, 0],
        peaks[:, 1],
        terms,
        chi2,
        len(filled) - len(TERMS),
    )
