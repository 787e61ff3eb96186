# Job-level tests are tests/jobs/test_*.py. The other kinds:
#   tests/unit/NAME.c      a CUnit suite, listed in check_PROGRAMS below
#   tests/plugins/NAME.c   a plugin that job-level tests load
#   tests/gpu/NAME.cu      a program that tests/run-gpu runs; benchmarks/NAME.cu is built in the same way
LDADD = $(internals) $(CUNIT_LIBS)
TESTS = $(check_PROGRAMS) tests/jobs/run
AM_TESTS_ENVIRONMENT = export PYTHON='$(PYTHON)' CALOPIPE_TEST_PREFIX='$(abs_builddir)' \
    CALOPIPE_TEST_SANITIZERS='$(SANITIZERS)';

test_plugin_sources = $(call sources,tests/plugins/*.c)
test_plugins = $(test_plugin_sources:$(srcdir)/%.c=%.so)
cuda_test_plugins := $(patsubst $(srcdir)/%.c,%.cuda.so,$(shell grep -l CP_LAUNCH /dev/null $(test_plugin_sources)))
cuda_programs = $(patsubst $(srcdir)/%.cu,%,$(call sources,tests/gpu/*.cu benchmarks/*.cu))

$(test_plugins): %.so: %.c $(pkginclude_HEADERS)
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(COMPILE) -fPIC -shared $(LDFLAGS) -o $@ $< -lm

check_SCRIPTS = $(test_plugins)
CLEANFILES += $(test_plugins)
EXTRA_DIST += examples/embed.c $(test_plugin_sources)
EXTRA_DIST += $(call sources,tests/jobs/run tests/jobs/*.py tests/jobs/*/*.py tests/jobs/*.ini tests/jobs/version1/*.h5)
EXTRA_DIST += $(call sources,tests/fuzz/run tests/fuzz/*.c tests/fuzz/seeds/*/*)
EXTRA_DIST += $(call sources,tests/run-gpu tests/gpu/*.cu benchmarks/*)

# Builds all that the tests need, and runs nothing.
test-programs: all $(check_PROGRAMS) $(check_SCRIPTS)
.PHONY: test-programs

check_PROGRAMS += tests/unit/embedding
check_PROGRAMS += tests/unit/file_layer
check_PROGRAMS += tests/unit/host
check_PROGRAMS += tests/unit/job_files
check_PROGRAMS += tests/unit/job_params
check_PROGRAMS += tests/unit/math
check_PROGRAMS += tests/unit/random
check_PROGRAMS += tests/unit/transpose
