/* The calorimeter's front, for center_lambda: an exact search for the nearest cell of a sampling in eta and phi.
 *
 * A sampling's cells lie in strips of phi, each ordered by eta. The search goes outwards from the point, over the
 * strips and within each, until no nearer cell is possible.
 */
#ifndef CP_MOMENTS_FRONT_H
#define CP_MOMENTS_FRONT_H

#include <calopipe/clusters.h>
#include <stdlib.h>

typedef struct __attribute__((aligned(16))) front_point {
    float eta, phi;
    uint32_t cell;
    float unused;
} front_point;

typedef struct front_strip {
    double low, high; /* of its cells' phi */
    uint32_t first, count;
} front_strip;

typedef struct front_sampling {
    double covers[2][2]; /* least and greatest eta, for the cells with eta >= 0 and for the others */
    const front_strip *strips;
    const front_point *points;
    const float *eta;      /* of the points, by itself for the bisection */
    const double *surface; /* of the points: the radius or z of their front faces */
    uint32_t strip_count;
    bool barrel;
} front_sampling;

typedef struct moment_fronts {
    const front_sampling *sampling; /* in order of preference */
    uint32_t count;
} moment_fronts;

typedef struct front_nearest {
    double distance; /* squared */
    uint32_t cell, point;
} front_nearest;

/* Looks at a point, and returns false if it and those beyond it are too far in eta. `gap` is the least squared distance
 * in phi of its strip. */
CP_DEVICE bool front_try(const front_point *points, uint32_t point, double eta, double phi, double gap,
                         front_nearest *best) {
    const front_point at = points[point];
    const double deta = (double)at.eta - eta, dphi = cp_delta_phi((double)at.phi, phi);
    const double distance = deta * deta + dphi * dphi;
    if (distance < best->distance || (distance == best->distance && at.cell > best->cell)) {
        best->distance = distance;
        best->cell = at.cell;
        best->point = point;
    }
    return deta * deta + gap <= best->distance;
}

/* Searches one strip, or returns false if it is too far in phi. */
CP_DEVICE bool front_search_strip(const front_sampling *front, uint32_t index, double eta, double phi,
                                  front_nearest *best) {
    const front_strip strip = front->strips[index];
    const double edge = cp_min(cp_abs(cp_delta_phi(strip.low, phi)), cp_abs(cp_delta_phi(strip.high, phi)));
    const double clear = phi >= strip.low && phi <= strip.high ? 0 : cp_max(edge - 1e-12, 0), gap = clear * clear;
    if (gap > best->distance)
        return false;
    uint32_t split = strip.first;
    for (uint32_t count = strip.count; count > 1; count -= count / 2)
        split += (double)front->eta[split + count / 2 - 1] < eta ? count / 2 : 0;
    for (uint32_t up = split; up < strip.first + strip.count && front_try(front->points, up, eta, phi, gap, best);)
        up++;
    for (uint32_t down = split; down > strip.first && front_try(front->points, down - 1, eta, phi, gap, best);)
        down--;
    return true;
}

CP_DEVICE uint32_t front_nearest_point(const front_sampling *front, double eta, double phi) {
    const uint32_t strips = front->strip_count;
    front_nearest best = {1e300, 0, 0};
    uint32_t start = 0, seen = 0;
    for (uint32_t count = strips; count > 1; count -= count / 2)
        start += front->strips[start + count / 2 - 1].high < phi ? count / 2 : 0;
    start += front->strips[start].high < phi;
    for (uint32_t up = start; seen < strips && front_search_strip(front, up % strips, eta, phi, &best); up++)
        seen++;
    for (uint32_t down = start + strips - 1; seen < strips && front_search_strip(front, down % strips, eta, phi, &best);
         down--)
        seen++;
    return best.point;
}

/* The distance along the axis `a` from the centre `c` to the front, or 0. */
CP_DEVICE double front_distance(moment_fronts fronts, const double c[3], const double a[3]) {
    const double rho2 = c[0] * c[0] + c[1] * c[1], eta = cp_asinh(c[2] / cp_sqrt(rho2));
    for (const front_sampling *front = fronts.sampling; front < fronts.sampling + fronts.count; front++) {
        if (!(eta >= front->covers[0][0] && eta <= front->covers[0][1]) &&
            !(eta >= front->covers[1][0] && eta <= front->covers[1][1]))
            continue;
        const double surface = front->surface[front_nearest_point(front, eta, cp_atan2(c[1], c[0]))];
        if (!front->barrel)
            return a[2] != 0 ? cp_abs((surface - c[2]) / a[2]) : 0;
        const double square = a[0] * a[0] + a[1] * a[1], half = a[0] * c[0] + a[1] * c[1];
        const double discriminant = half * half - square * (rho2 - surface * surface);
        return square > 0 && discriminant > 0 ? cp_abs(cp_abs(half) - cp_sqrt(discriminant)) / square : 0;
    }
    return 0;
}

static inline int front_compare_eta(const void *left, const void *right) {
    const front_point *const a = (const front_point *)left, *const b = (const front_point *)right;
    return a->eta != b->eta ? (a->eta < b->eta ? -1 : 1) : (a->cell > b->cell) - (a->cell < b->cell);
}

static inline double front_width(const float *widths, uint32_t cell) {
    return widths ? (double)widths[cell] : 0;
}

static inline double front_surface(const cp_geometry *geometry, uint32_t cell, bool barrel) {
    const double x = (double)geometry->x[cell], y = (double)geometry->y[cell], z = (double)geometry->z[cell];
    return barrel ? cp_sqrt(x * x + y * y) - front_width(geometry->dr, cell) / 2
                  : z - ((z > 0) - (z < 0)) * front_width(geometry->dz, cell) / 2;
}

static inline uint32_t front_strip_of(float phi, uint32_t strips) {
    return (uint32_t)cp_min((cp_wrap_phi((double)phi) + CP_PI) / (2 * CP_PI) * strips, strips - 1);
}

/* Deals a sampling's cells into strips of equal width, and notes the eta that they cover. */
static inline void front_deal(const cp_geometry *geometry, uint32_t sampling, front_sampling *front,
                              front_strip *strips, front_point *points) {
    for (uint32_t cell = 0; cell < geometry->cells; cell++)
        if (geometry->sampling[cell] == sampling)
            strips[front_strip_of(geometry->phi[cell], front->strip_count)].count++;
    for (uint32_t i = 0, first = 0; i < front->strip_count; i++) {
        const front_strip empty = {1e300, -1e300, first, 0};
        first += strips[i].count;
        strips[i] = empty;
    }
    front->covers[0][0] = front->covers[1][0] = 1e300;
    front->covers[0][1] = front->covers[1][1] = -1e300;
    for (uint32_t cell = 0; cell < geometry->cells; cell++) {
        if (geometry->sampling[cell] != sampling)
            continue;
        const front_point point = {cp_finite_eta(geometry->eta[cell]), geometry->phi[cell], cell, 0};
        front_strip *const strip = &strips[front_strip_of(point.phi, front->strip_count)];
        double *const covers = front->covers[point.eta < 0];
        points[strip->first + strip->count++] = point;
        strip->low = cp_min(strip->low, cp_wrap_phi((double)point.phi));
        strip->high = cp_max(strip->high, cp_wrap_phi((double)point.phi));
        covers[0] = cp_min(covers[0], (double)point.eta - front_width(geometry->deta, cell) / 2);
        covers[1] = cp_max(covers[1], (double)point.eta + front_width(geometry->deta, cell) / 2);
    }
}

static inline int front_index_sampling(cp_context *context, uint32_t sampling, bool barrel, front_sampling *front) {
    const cp_geometry *const geometry = cp_get_geometry(context);
    uint32_t count = 0, filled = 0;
    for (uint32_t cell = 0; cell < geometry->cells; cell++)
        count += geometry->sampling[cell] == sampling;
    front->barrel = barrel;
    front->strip_count = 1 + 2 * (uint32_t)cp_sqrt(count);
    front_strip *const strips = (front_strip *)cp_alloc(context, front->strip_count, sizeof *strips);
    front_point *const points = (front_point *)cp_alloc(context, count + 1, sizeof *points);
    float *const eta = (float *)cp_alloc(context, count + 1, sizeof *eta);
    double *const surface = (double *)cp_alloc(context, count + 1, sizeof *surface);
    if (!strips || !points || !eta || !surface)
        return CP_ERROR;
    front_deal(geometry, sampling, front, strips, points);
    for (uint32_t i = 0; i < front->strip_count; i++) {
        qsort(points + strips[i].first, strips[i].count, sizeof *points, front_compare_eta);
        if (strips[i].count)
            strips[filled++] = strips[i];
    }
    for (uint32_t i = 0; i < count; i++) {
        eta[i] = points[i].eta;
        surface[i] = front_surface(geometry, points[i].cell, barrel);
    }
    front->strips = (const front_strip *)cp_upload(context, strips, front->strip_count * sizeof *strips);
    front->points = (const front_point *)cp_upload(context, points, (count + 1) * sizeof *points);
    front->eta = (const float *)cp_upload(context, eta, (count + 1) * sizeof *eta);
    front->surface = (const double *)cp_upload(context, surface, (count + 1) * sizeof *surface);
    front->strip_count = filled;
    return CP_OK;
}

/* In `setup`. Returns CP_OK, or fails the callback. */
static inline int front_setup(cp_context *context, const cp_samplings *barrel, const cp_samplings *endcap,
                              moment_fronts *fronts) {
    const uint32_t samplings = cp_get_geometry(context)->samplings;
    front_sampling *const list = (front_sampling *)cp_alloc(context, 2 * (size_t)samplings, sizeof *list);
    if (!list)
        return CP_ERROR;
    for (uint32_t side = 0; side < 2; side++) {
        const cp_samplings *const set = side ? endcap : barrel;
        for (uint32_t entry = 0; entry < set->entries; entry++)
            for (uint32_t sampling = 0; sampling < samplings; sampling++)
                if (cp_has_sampling(set, sampling) && set->entry[sampling] == entry &&
                    front_index_sampling(context, sampling, side == 0, &list[fronts->count++]))
                    return CP_ERROR;
    }
    fronts->sampling = (const front_sampling *)cp_upload(context, list, 2 * (size_t)samplings * sizeof *list);
    return CP_OK;
}

#endif
