"""job.debug compares the rows that a module writes with those that it declares."""

import harness
import pytest
from test_bad_plugins import build

JOB = "[input]\nmodule = hdf5_input\nfiles = in.h5\n[mine]\nmodule = ./bad.so\n"
JOB += "[output]\nmodule = hdf5_output\nfile = out.h5\ncollections = mine hits\n"
PLUGIN = """
#define IN(X) X(float, energy, 1, 0, "", "")
#define OUT(X) X(uint32_t, row, 1, 0, "", "") X(uint8_t, mark, 1, 0, "", "")
#define MORE(X) X(double, twice, 2, 0, "", "")
CP_TABLE(given, IN) CP_TABLE(made, OUT) CP_TABLE(added, MORE)
typedef struct { cp_table hits, made, added; } state;
CP_KERNEL(work, state) {
    const made out = made_write(event, self->made);
    const added more = added_write(event, self->added);
    for (uint32_t i = 0; i < 5; i++) {
        if (i != ROW) out.row[i] = CP_NONE;
        if (MARKS) out.mark[i] = 255;
        more.twice[2 * i] = 0;
        if (i != TWICE) more.twice[2 * i + 1] = 0;
    }
    if (ROWS >= 0) cp_set_rows(event, self->made, ROWS);
}
static int produce(const void *self, cp_context *context) { CP_LAUNCH(context, work, self, 1); return CP_OK; }
static const cp_port ports[] = {CP_INPUT(state, hits, given, ""), CP_PRODUCT(state, made, "", made, ""),
                                CP_EXTENSION(state, added, "hits", added, ""), CP_PORTS_END};
CP_MODULE = {CP_MODULE_HEAD, .name = "bad", .state_size = sizeof(state), .ports = ports, .produce = produce};
"""


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({}, ""),
        ({"ROWS": 0}, ""),
        ({"ROWS": -1}, "[mine] wrote to mine.row, but gave the table no rows with cp_set_rows"),
        ({"ROW": 3}, "[mine] left row 3 of the 5 rows of mine.row unwritten"),
        ({"MARKS": 0}, "left row 0 of the 5 rows of mine.mark unwritten"),
        ({"TWICE": 4}, "left row 4 of the 5 rows of hits.twice unwritten"),
    ],
)
def test_debug_names_rows_that_do_not_match(run_job, fault, message):
    harness.write_events("in.h5", [{"energy": [1, 2, 3, 4, 5]}])
    settings = {"ROWS": 5, "ROW": 9, "MARKS": 1, "TWICE": 9} | fault
    build(PLUGIN, *(f"-D{name}={value}" for name, value in settings.items()))
    assert message in run_job(JOB, "job.debug=true", "--backend", "cpu", status=1 if message else 0).stderr
