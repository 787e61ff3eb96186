"""The moments of clusters. `e` maps the members to their weighted energies, and `positive` is its part above zero."""

import math
from collections import Counter, defaultdict

import numpy as np

from .terms import f32, kinematics, ranked, ratio, unwrapped_phi, wrap


def mean(weights, value):
    return ratio(sum(weight * value(cell) for cell, weight in weights.items()), sum(weights.values()))


def squared(weights):
    return {cell: weight * weight for cell, weight in weights.items()}


def polar(vector):
    return math.atan2(math.hypot(vector[0], vector[1]), vector[2])


def azimuth(vector):
    return math.atan2(vector[1], vector[0])


def timing(detector, hits, cluster, options):
    timed = [
        cell
        for cell in cluster.weights
        if hits[cell].timed and detector.sampling[cell] not in options.untimed_samplings
    ]
    weights = squared({cell: cluster.weights[cell] * hits[cell].energy for cell in timed})
    time = mean(weights, lambda cell: hits[cell].time)
    return {"time": time, "second_time": mean(weights, lambda cell: (hits[cell].time - time) ** 2)}


def find_axis(detector, positive, centre, options):
    """The axis, the delta moments, and whether rounding errors leave these well defined."""
    radial = centre / np.linalg.norm(centre)
    offsets, weights = detector.position[list(positive)] - centre, np.array(list(positive.values())) ** 2
    values, vectors = np.linalg.eigh((weights * offsets.T) @ offsets / weights.sum())
    least = abs(values).min()
    stable = not 0.5e-6 < least < 2e-6
    if len(positive) <= 2 or least < 1e-6:
        return radial, {}, stable
    cosines = radial @ vectors
    _, second, best = np.argsort(abs(cosines))
    axis = vectors[:, best] * np.sign(cosines[best])
    alpha = math.atan2(np.linalg.norm(np.cross(axis, radial)), axis @ radial)
    stable &= np.diff(values).min() > 1e-7 * values.max() and abs(cosines[best]) - abs(cosines[second]) > 1e-6
    stable &= abs(alpha - options.max_axis_angle) > 1e-6 and math.hypot(axis[0], axis[1]) > 1e-3
    deltas = {
        "delta_alpha": alpha,
        "delta_theta": polar(centre) - polar(axis),
        "delta_phi": wrap(azimuth(centre) - azimuth(axis)),
    }
    return axis if alpha < options.max_axis_angle else radial, deltas, stable


def tail_fraction(positive, distance, floor):
    order = ranked(positive, positive.get)
    rest = sum(positive[cell] * distance[cell] ** 2 for cell in order[2:])
    return ratio(rest, rest + sum(positive[cell] * max(distance[cell], floor) ** 2 for cell in order[:2]))


def front_cell(detector, centre, sampling):
    """The sampling's cell nearest to the centre's direction, or None if it does not cover that."""
    eta, phi = math.asinh(centre[2] / math.hypot(centre[0], centre[1])), azimuth(centre)
    cells = np.flatnonzero(np.equal(detector.sampling, sampling))
    low, high = detector.eta - detector.deta / 2, detector.eta + detector.deta / 2
    sides = cells[detector.eta[cells] >= 0], cells[detector.eta[cells] < 0]
    if not any(len(side) and low[side].min() <= eta <= high[side].max() for side in sides):
        return None
    turn = abs(detector.phi[cells] - phi)
    distance = (detector.eta[cells] - eta) ** 2 + np.minimum(turn, 2 * math.pi - turn) ** 2
    return cells[distance == distance.min()].max()


def center_lambda(detector, centre, axis, options):
    for sampling in options.barrel_front_samplings:
        if (cell := front_cell(detector, centre, sampling)) is not None:
            radius = math.hypot(detector.x[cell], detector.y[cell]) - detector.dr[cell] / 2
            a, b, c = axis[:2] @ axis[:2], axis[:2] @ centre[:2], centre[:2] @ centre[:2] - radius**2
            if a == 0 or b * b <= a * c:
                return 0
            return min(abs(-b + sign * math.sqrt(b * b - a * c)) / a for sign in (-1, 1))
    for sampling in options.endcap_front_samplings:
        if (cell := front_cell(detector, centre, sampling)) is not None:
            front = detector.z[cell] - np.sign(detector.z[cell]) * detector.dz[cell] / 2
            return abs(ratio(front - centre[2], axis[2]))
    return 0


def shape(detector, cluster, positive, options):
    centre = mean(positive, lambda cell: detector.position[cell])
    axis, deltas, stable = find_axis(detector, positive, centre, options)
    offsets = detector.position[list(positive)] - centre
    along = dict(zip(positive, offsets @ axis, strict=True))
    across = dict(zip(positive, np.linalg.norm(np.cross(offsets, axis), axis=1), strict=True))
    return deltas | {
        "stable_axis": stable,
        **dict(zip(("center_x", "center_y", "center_z"), centre, strict=True)),
        "center_mag": np.linalg.norm(centre),
        "first_eta": mean(positive, lambda cell: detector.eta[cell]),
        "first_phi": wrap(mean(positive, lambda cell: unwrapped_phi(detector, cluster, cell))),
        "second_r": mean(positive, lambda cell: across[cell] ** 2),
        "second_lambda": mean(positive, lambda cell: along[cell] ** 2),
        "lateral": tail_fraction(positive, across, options.min_lateral),
        "longitudinal": tail_fraction(positive, along, options.min_longitudinal),
        "center_lambda": center_lambda(detector, centre, axis, options),
    }


def energies(detector, positive, options):
    total, largest = sum(positive.values()), defaultdict(float)
    for cell, e in positive.items():
        largest[detector.sampling[cell]] = max(largest[detector.sampling[cell]], e)
    solid = {cell: e for cell, e in positive.items() if detector.volume[cell] > 0}
    momentum = sum(e * detector.position[cell] / math.hypot(*detector.position[cell]) for cell, e in positive.items())
    mass_squared = total**2 - momentum @ momentum
    return {
        "first_eng_dens": mean(solid, lambda cell: solid[cell] / detector.volume[cell]),
        "second_eng_dens": mean(solid, lambda cell: (solid[cell] / detector.volume[cell]) ** 2),
        "eng_pos": total,
        "eng_frac_em": mean(positive, lambda cell: detector.sampling[cell] in options.em_samplings),
        "eng_frac_max": max(largest.values()) / total,
        "eng_frac_core": sum(largest.values()) / total,
        "ptd": math.sqrt(sum(squared(positive).values())) / total,
        "mass": math.copysign(math.sqrt(abs(mass_squared)), mass_squared),
    }


def significances(detector, hits, e, energy, options):
    sigma = {cell: detector.noise(cell, hits[cell], options) for cell in e}
    variance = sum(squared(sigma).values())
    s = {cell: f32(e[cell] / sigma[cell]) if sigma[cell] > 0 else 0 for cell in e}
    best = max(e, key=lambda cell: (abs(s[cell]), detector.sampling[cell], s[cell]))
    return {
        "significance": energy / math.sqrt(variance) if variance > 0 else 0,
        "cell_significance": s[best],
        "cell_sig_sampling": detector.sampling[best],
    }


def qualities(detector, hits, e, energy, options):
    bad = [cell for cell in e if hits[cell].bad]
    corrected = [cell for cell in bad if hits[cell].energy != 0]
    good = {cell: detector.sampling[cell] in options.tile_samplings for cell in e if not hits[cell].bad}
    argon = {cell: e[cell] for cell, in_tile in good.items() if not in_tile and hits[cell].timed}
    worse_channel = {cell: max(divmod(hits[cell].quality, 256)) for cell, in_tile in good.items() if in_tile}
    tile = {cell: e[cell] for cell, quality in worse_channel.items() if quality != 255}
    return {
        "n_bad_cells": len(bad),
        "eng_bad_cells": sum(e[cell] for cell in bad),
        "n_bad_cells_corr": len(corrected),
        "bad_cells_corr_e": sum(e[cell] for cell in corrected),
        "avg_lar_q": mean(squared(argon), lambda cell: hits[cell].quality),
        "badlarq_frac": sum(e[cell] for cell in argon if hits[cell].quality > options.bad_quality) / (energy or 1),
        "avg_tile_q": mean(squared(tile), worse_channel.get),
    }


def owners(clusters):
    """The row of the cluster in which each cell has the largest weight; of equal ones, the earliest."""
    owner = {}
    for row, cluster in enumerate(clusters):
        for cell, weight in cluster.weights.items():
            if cell not in owner or weight > clusters[owner[cell]].weights[cell]:
                owner[cell] = row
    return owner


def isolation(detector, hits, cluster, row, owner):
    owned = {cell for cell in cluster.weights if owner[cell] == row}
    rims, energy = defaultdict(list), defaultdict(float)
    rim = {other for cell in owned for other in detector.links(cell, range(5))} - owned
    for cell in rim:
        rims[detector.sampling[cell]].append(cell not in owner)
    for cell, weight in cluster.weights.items():
        energy[detector.sampling[cell]] += weight * hits[cell].energy
    counted = {sampling: energy[sampling] for sampling in rims if energy[sampling] > 0}
    return mean(counted, lambda sampling: sum(rims[sampling]) / len(rims[sampling]))


def moments(detector, hits, clusters, options):
    """For each of the clusters, given in output order, its moments by name. Those left out are 0."""
    owner = owners(clusters)
    for row, cluster in enumerate(clusters):
        members = Counter(detector.sampling[cell] for cell in cluster.weights)
        result = timing(detector, hits, cluster, options)
        result["ncell_sampling"] = [members[sampling] for sampling in range(len(detector.names))]
        e = {cell: weight * hits[cell].energy for cell, weight in cluster.weights.items()}
        if options.absolute_energy:
            e = {cell: abs(value) for cell, value in e.items()}
        if positive := {cell: value for cell, value in e.items() if value > 0}:
            energy = f32(kinematics(detector, hits, cluster)["energy"])
            result |= shape(detector, cluster, positive, options) | energies(detector, positive, options)
            result |= significances(detector, hits, e, energy, options) | qualities(detector, hits, e, energy, options)
            result["isolation"] = isolation(detector, hits, cluster, row, owner)
        yield result
