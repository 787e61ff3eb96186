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
plugin_LTLIBRARIES += plugins/hdf5_input/hdf5_input.la
plugins_hdf5_input_hdf5_input_la_SOURCES = plugins/hdf5_input/hdf5_input.c
plugins_hdf5_input_hdf5_input_la_SOURCES += plugins/hdf5_input/catalogue.c
plugins_hdf5_input_hdf5_input_la_SOURCES += plugins/hdf5_input/checks.c
plugins_hdf5_input_hdf5_input_la_SOURCES += plugins/hdf5_input/files.c
plugin_LTLIBRARIES += plugins/hdf5_output/hdf5_output.la
plugins_hdf5_output_hdf5_output_la_SOURCES = plugins/hdf5_output/hdf5_output.c
plugins_hdf5_output_hdf5_output_la_SOURCES += plugins/hdf5_output/parts.c
plugins_hdf5_output_hdf5_output_la_SOURCES += plugins/hdf5_output/records.c
plugins_hdf5_output_hdf5_output_la_SOURCES += plugins/hdf5_output/rows.c
plugins_hdf5_output_hdf5_output_la_SOURCES += plugins/hdf5_output/tables.c
