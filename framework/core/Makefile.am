libcalopipe_la_SOURCES += framework/core/error.c
