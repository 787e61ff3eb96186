"""Splitting: each grown cluster is divided among its local maxima."""

import math

import numpy as np

from .terms import LAST_KIND, Cluster, f32, ranked


def local_peaks(detector, hits, parent, options):
    """A parent's primary maxima and its secondary candidates."""
    primary = {cell for cell in parent.weights if detector.sampling[cell] in options.primary_samplings}
    secondary = {cell for cell in parent.weights if detector.sampling[cell] in options.secondary_samplings} - primary

    def height(cell):
        if hits[cell].masked(options) or (cell not in primary and cell not in secondary):
            return 0
        return abs(hits[cell].energy) if options.absolute_energy else max(hits[cell].energy, 0)

    def peak(cell, rivals):
        around = [to for to in detector.links(cell, range(LAST_KIND[options.neighbours] + 1)) if to in parent.weights]
        return (
            height(cell) >= options.energy_cut
            and len(around) >= options.min_neighbours
            and all(height(cell) > height(other) for other in around if other in rivals)
        )

    return {cell for cell in primary if peak(cell, primary)}, {cell for cell in secondary if peak(cell, parent.weights)}


def walk(detector, start, kinds):
    reached, pending = set(), [start]
    while pending:
        new = set(detector.links(pending.pop(), kinds)) - reached
        reached |= new
        pending += new
    return reached


def find_maxima(detector, hits, parents, options):
    peaks = [local_peaks(detector, hits, parent, options) for parent in parents]
    primary = {cell for cells, _ in peaks for cell in cells}
    candidates = ranked([cell for _, cells in peaks for cell in cells], lambda cell: hits[cell].energy)
    ways = [[kind for kind in kinds if kind <= LAST_KIND[options.neighbours]] for kinds in ((5, 9), (6, 10))]
    maxima, stronger = set(primary), set(primary)
    for cell in candidates:
        if not any(walk(detector, cell, kinds) & stronger for kinds in ways):
            maxima.add(cell)
        stronger.add(cell)
    return maxima


def claims(front, free, links):
    """For each free cell to which the front links, those front cells, in the front's order."""
    claimants = {}
    for cell in front:
        for other in free.intersection(links(cell)):
            claimants.setdefault(other, []).append(cell)
    free.difference_update(claimants)
    return claimants


def regrow(maxima, free, links, by_energy, share):
    """Each joined cell's maximum, and each shared cell's two, in the order in which sharing will spread."""
    owner, shared, front = {cell: cell for cell in maxima}, {}, maxima
    while front:
        claimants, front = claims(by_energy(front), free, links), []
        for cell in by_energy(claimants):
            first = owner[claimants[cell][0]]
            others = [owner[claimant] for claimant in claimants[cell] if owner[claimant] != first]
            if others and share:
                shared[cell] = (first, others[0])
            else:
                owner[cell] = first
                front.append(cell)
    return owner, shared


def spread(shared, free, links, by_energy):
    front = list(shared)
    while front:
        claimants = claims(front, free, links)
        for cell, cells in claimants.items():
            shared[cell] = shared[cells[0]]
        front = by_energy(claimants)


def energy_and_centre(detector, hits, cells, options):
    energies = np.array([hits[cell].energy for cell in cells])
    energy = abs(energies.sum()) if options.absolute_energy else energies.sum()
    return energy if energy > 0 else 1.0, np.average(detector.position[cells], axis=0, weights=abs(energies))


def shares(position, a, b, options):
    (energy_a, centre_a), (energy_b, centre_b) = a, b
    t = min(max((math.dist(position, centre_a) - math.dist(position, centre_b)) / options.shower_scale, -10), 10)
    weight_a, weight_b = energy_a / (energy_a + energy_b * math.exp(t)), energy_b / (energy_b + energy_a * math.exp(-t))
    smaller = f32(min(weight_a, weight_b))
    return (smaller, f32(1 - smaller)) if weight_a < weight_b else (f32(1 - smaller), smaller)


def divide(detector, hits, parent, maxima, options):
    def by_energy(cells):
        return ranked(cells, lambda cell: hits[cell].energy)

    def links(cell):
        return detector.allowed_links(cell, options)

    free = set(parent.weights) - maxima
    owner, shared = regrow(maxima, free, links, by_energy, options.share_border_cells)
    spread(shared, free, links, by_energy)

    clusters = {maximum: Cluster(maximum, {}) for maximum in maxima}
    for cell, maximum in owner.items():
        clusters[maximum].weights[cell] = 1.0
    unshared = {top: energy_and_centre(detector, hits, list(clusters[top].weights), options) for top in maxima}
    for cell, (a, b) in shared.items():
        weights = shares(detector.position[cell], unshared[a], unshared[b], options)
        clusters[a].weights[cell], clusters[b].weights[cell] = weights
    leftover = [Cluster(by_energy(free)[0], dict.fromkeys(free, 1.0))] if free else []
    return [*clusters.values(), *leftover]


def split(detector, hits, parents, options):
    """The clusters, in no particular order."""
    maxima, clusters = find_maxima(detector, hits, parents, options), []
    for parent in parents:
        own = maxima.intersection(parent.weights)
        clusters += divide(detector, hits, parent, own, options) if own else [parent]
    return clusters
