# Job files, parameters and plugin loading.
libcalopipe_la_SOURCES += framework/job/config.c
libcalopipe_la_SOURCES += framework/job/descriptor.c
libcalopipe_la_SOURCES += framework/job/install.c
libcalopipe_la_SOURCES += framework/job/lines.c
libcalopipe_la_SOURCES += framework/job/params.c
libcalopipe_la_SOURCES += framework/job/paths.c
libcalopipe_la_SOURCES += framework/job/plugin.c
libcalopipe_la_SOURCES += framework/job/reader.c
libcalopipe_la_SOURCES += framework/job/resolved.c
libcalopipe_la_SOURCES += framework/job/suggest.c
libcalopipe_la_SOURCES += framework/job/text.c
libcalopipe_la_SOURCES += framework/job/units.c
libcalopipe_la_SOURCES += framework/job/scan.c
libcalopipe_la_SOURCES += framework/job/scan_axes.c
