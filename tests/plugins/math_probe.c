/* Applies every function of <calopipe/math.h> to a table of arguments. */
#include <calopipe/math.h>
#include <calopipe/module.h>

enum { DOUBLES = 14, FLOATS = 5 };

#define ARGUMENTS_COLUMNS(X)                 \
    X(double, x, 1, 0, "", "first argument") \
    X(double, y, 1, 0, "", "second argument")
CP_TABLE(arguments, ARGUMENTS_COLUMNS)

#define RESULTS_COLUMNS(X)                                         \
    X(double, wide, DOUBLES, 0, "", "results in double precision") \
    X(float, narrow, FLOATS, 0, "", "results in single precision")
CP_TABLE(results, RESULTS_COLUMNS)

typedef struct probe_state {
    cp_table arguments, results;
} probe_state;

static const cp_port ports[] = {CP_INPUT(probe_state, arguments, arguments, "the arguments"),
                                CP_PRODUCT(probe_state, results, "", results, "the results"), CP_PORTS_END};

CP_KERNEL(evaluate, probe_state) {
    const arguments_const in = arguments_read(event, self->arguments);
    const results out = results_write(event, self->results);
    if (!cp_set_rows(event, self->results, in.rows))
        return;
    CP_FOR (team, row, in.rows) {
        const double x = in.x[row], y = in.y[row];
        const double wide[DOUBLES] = {cp_sqrt(x),  cp_exp(x),  cp_log(x),    cp_cosh(x),    cp_sinh(x),
                                      cp_asinh(x), cp_sin(x),  cp_cos(x),    cp_acos(x),    cp_atan2(y, x),
                                      cp_erf(x),   cp_erfc(x), cp_erfinv(x), cp_wrap_phi(x)};
        const float a = x <= CP_INFINITY ? (float)x : CP_NANF, b = y <= CP_INFINITY ? (float)y : 0;
        const float narrow[FLOATS] = {cp_sqrtf(a), cp_expf(a), cp_logf(a), cp_minf(a, b), cp_maxf(a, b)};
        memcpy(out.wide + (size_t)row * DOUBLES, wide, sizeof wide);
        memcpy(out.narrow + (size_t)row * FLOATS, narrow, sizeof narrow);
    }
}

static int produce(const void *state, cp_context *context) {
    const probe_state *self = (const probe_state *)state;
    CP_LAUNCH(context, evaluate, self, cp_capacity(context, self->arguments));
    return CP_OK;
}

CP_MODULE = {
    CP_MODULE_HEAD, .name = "math_probe", .help = "Evaluates the maths functions", .state_size = sizeof(probe_state),
    .ports = ports, .produce = produce};
