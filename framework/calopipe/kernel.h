/* Kernels and their launches: one source for nvcc and for a C or C++ compiler.
 *
 *     CP_KERNEL(scale, my_state) {        // sees `const my_state *self`, `cp_event event` and `cp_team team`
 *         CP_FOR(team, i, rows) ...
 *     }
 *     CP_LAUNCH(context, scale, self, cp_capacity(context, self->cells));      // in `produce`
 *
 * A launch runs the kernel for every event of the batch, after the launches before it have finished. `*self` is copied
 * to the device, so it holds at most 3 KB, and the kernel may follow only those pointers that cp_upload returned.
 */
#ifndef CALOPIPE_KERNEL_H
#define CALOPIPE_KERNEL_H

#include <calopipe/detail/launch.h>

/* Any number of teams for each event, which cannot wait for each other. */
#define CP_KERNEL(name, type) CP_KERNEL_AS(name, type, CP_SHAPE_WIDE, 256, 0)
/* The same with many more teams, so that a GPU sweeps through the batch a few events at a time. For large events whose
 * scattered accesses should stay in the cache, and for items of very unequal cost. */
#define CP_SWEEP_KERNEL(name, type) CP_KERNEL_AS(name, type, CP_SHAPE_SWEEP, 256, 0)
/* One team. */
#define CP_TEAM_KERNEL(name, type) CP_KERNEL_AS(name, type, CP_SHAPE_TEAM, 1024, 1)
/* A few teams that meet at cp_event_barrier; more than one only from sm_90 on. */
#define CP_JOINT_KERNEL(name, type) CP_KERNEL_AS(name, type, CP_SHAPE_JOINT, 1024, 1)

/* NOLINTBEGIN(bugprone-macro-parentheses) */
/* The general form: one of the shapes above, `threads` in a team on a GPU (a multiple of 32), and the teams that should
 * fit (0: any) on a multiprocessor, if it has that many threads.
 */
#define CP_KERNEL_AS(name, type, shape, threads, resident)   \
    CP_REQUIRE_EXACT_MATH                                    \
    enum { name##_shape = shape, name##_threads = threads }; \
    CP_KERNEL_BODY(name, type);                              \
    CP_KERNEL_ENTRY(name, type, threads, resident)           \
    CP_KERNEL_BODY(name, type)

#define CP_LAUNCH(context, name, self, threads)                                                                 \
    do {                                                                                                        \
        const cp_grid grid_ = cp_launch_begin(context, #name, (cp_shape)name##_shape, name##_threads, threads); \
        CP_LAUNCH_GRID(name, self, grid_);                                                                      \
        cp_launch_end(context);                                                                                 \
    } while (0)

/* printf in a kernel, compiled in by -DCP_DEBUG and otherwise to nothing. */
#ifdef CP_DEBUG
#include <stdio.h>
#define CP_DEBUG_PRINT(...) printf(__VA_ARGS__)
#else
#define CP_DEBUG_PRINT(...) ((void)0)
#endif
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
