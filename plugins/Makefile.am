# A plugin is built from plugins/NAME/NAME.c, or from the files in plugins_NAME_NAME_la_SOURCES.
# One that has kernels is also listed in cuda_plugins, and nvcc then builds all of plugins/NAME/*.c.
plugin_LTLIBRARIES += plugins/simulate/simulate.la
plugin_LTLIBRARIES += plugins/digitize/digitize.la
plugin_LTLIBRARIES += plugins/calibrate/calibrate.la
cuda_plugins += digitize
cuda_plugins += calibrate
plugin_LTLIBRARIES += plugins/select/select.la
cuda_plugins += select
plugin_LTLIBRARIES += plugins/histogram/histogram.la
cuda_plugins += histogram
plugin_LTLIBRARIES += plugins/tally/tally.la
