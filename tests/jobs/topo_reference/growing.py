"""Growing: clusters from seeds, through significant cells, to one layer of boundary cells."""

import math

from .terms import Cluster, f32, kinematics, ranked


def significance(detector, cell, hit, options):
    sigma = detector.noise(cell, hit, options)
    # A quotient of two floats, taken in double and then rounded, is the correctly rounded one.
    return f32(1e-5 if hit.masked(options) or not 0 < sigma < math.inf else hit.energy / sigma)


def passes(s, threshold, absolute):
    return s != 0 and (abs(s) if absolute else s) > threshold


def crosstalk_excuses(detector, hits, cell, options):
    hit, window = hits[cell], options.time_window
    sources = [hits[other] for other in detector.links(cell, [0, 1]) if other in hits]
    return (
        detector.sampling[cell] in options.crosstalk_samplings
        and abs(detector.eta[cell]) < options.crosstalk_max_eta
        and hit.energy > 0
        and -window < hit.time < f32(window + options.crosstalk_delay)
        and any(
            source.energy > f32(options.crosstalk_ratio * hit.energy)
            and (not source.timed or abs(source.time) < window)
            for source in sources
        )
    )


def out_of_time(detector, hits, cell, s, options):
    return (
        options.time_cut
        and hits[cell].timed
        and detector.sampling[cell] not in options.untimed_samplings
        and s <= options.time_cut_max_significance
        and abs(hits[cell].time) >= options.time_window
        and not crosstalk_excuses(detector, hits, cell, options)
    )


def apply_tests(detector, hits, s, options):
    """The cells that pass the seed test, the grow test and the cell test."""
    seed = {cell for cell in s if passes(s[cell], options.seed_threshold, options.seed_absolute)}
    growing = {cell for cell in s if passes(s[cell], options.grow_threshold, options.grow_absolute)}
    joining = {cell for cell in s if passes(s[cell], options.cell_threshold, options.cell_absolute)}
    late = {cell for cell in seed if out_of_time(detector, hits, cell, s[cell], options)}
    excluded = late if options.time_cut_excludes else set()
    return seed - late, growing - excluded, joining - excluded


def find_core(seeds, onward):
    """For each core cell: its depth, and its origin's place among the ranked seeds."""
    core = {seed: (0, place) for place, seed in enumerate(seeds)}
    front = seeds
    while front:
        reached = {}
        for cell in front:
            depth, origin = core[cell]
            for other in onward(cell):
                if other not in core:
                    reached[other] = min(reached.get(other, (math.inf, 0)), (depth + 1, origin))
        core |= reached
        front = list(reached)
    return core


def components(core, onward):
    touching = {cell: set() for cell in core}
    for cell in core:
        for other in onward(cell):
            touching[cell].add(other)
            touching[other].add(cell)
    unseen = set(core)
    while unseen:
        component = [unseen.pop()]
        for cell in component:
            component += touching[cell] & unseen
            unseen -= touching[cell]
        yield component


def grow(detector, hits, options):
    """The clusters, in no particular order."""
    taking_part = [cell for cell in hits if detector.sampling[cell] in options.samplings]
    s = {cell: significance(detector, cell, hits[cell], options) for cell in taking_part}
    seed, growing, joining = apply_tests(detector, hits, s, options)

    def strength(cell):
        return abs(s[cell]) if options.seed_absolute else s[cell]

    def links(cell):
        return detector.allowed_links(cell, options, options.restricted_samplings)

    def onward(cell):
        return growing.intersection(links(cell))

    core = find_core(
        ranked([cell for cell in seed if detector.sampling[cell] in options.seed_samplings], strength), onward
    )
    clusters = [Cluster(ranked(cells, strength)[0], dict.fromkeys(cells, 1.0)) for cells in components(core, onward)]

    cluster_of = {cell: cluster for cluster in clusters for cell in cluster.weights}
    boundary = joining - seed - growing
    for cell in sorted(core, key=core.get):
        for other in boundary.intersection(links(cell)):
            cluster_of[cell].weights[other] = 1.0
            boundary.remove(other)

    def kept(cluster):
        et = f32(kinematics(detector, hits, cluster)["et"])
        return (abs(et) if options.seed_absolute else et) > options.et_cut

    return list(filter(kept, clusters))
