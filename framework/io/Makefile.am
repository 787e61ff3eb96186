# The file layer: the only caller of HDF5.
libcalopipe_la_SOURCES += framework/io/chunks.c
libcalopipe_la_SOURCES += framework/io/conditions.c
libcalopipe_la_SOURCES += framework/io/dataset.c
libcalopipe_la_SOURCES += framework/io/draft.c
libcalopipe_la_SOURCES += framework/io/driver.c
libcalopipe_la_SOURCES += framework/io/event_file.c
libcalopipe_la_SOURCES += framework/io/file.c
libcalopipe_la_SOURCES += framework/io/geometry.c
libcalopipe_la_SOURCES += framework/io/growing.c
libcalopipe_la_SOURCES += framework/io/library.c
libcalopipe_la_SOURCES += framework/io/numbers.c
libcalopipe_la_SOURCES += framework/io/provenance.c
libcalopipe_la_SOURCES += framework/io/rows.c
libcalopipe_la_SOURCES += framework/io/tasks.c
libcalopipe_la_SOURCES += framework/io/text.c
libcalopipe_la_SOURCES += framework/io/partial.c
