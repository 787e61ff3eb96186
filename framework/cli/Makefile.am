bin_PROGRAMS += bin/calopipe
bin_calopipe_LDADD = $(internals)
bin_calopipe_SOURCES = framework/cli/main.c
bin_calopipe_SOURCES += framework/cli/check.c
bin_calopipe_SOURCES += framework/cli/job_line.c
bin_calopipe_SOURCES += framework/cli/report.c
bin_calopipe_SOURCES += framework/cli/run.c
bin_calopipe_SOURCES += framework/cli/signals.c
