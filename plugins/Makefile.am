# A plugin is built from plugins/NAME/NAME.c, or from the files in plugins_NAME_NAME_la_SOURCES.
plugin_LTLIBRARIES += \
    plugins/calibrate/calibrate.la \
    plugins/digitize/digitize.la \
    plugins/eclcc/eclcc.la \
    plugins/hdf5_input/hdf5_input.la \
    plugins/hdf5_output/hdf5_output.la \
    plugins/histogram/histogram.la \
    plugins/moments/moments.la \
    plugins/pf_cluster/pf_cluster.la \
    plugins/pf_join/pf_join.la \
    plugins/pf_seeds/pf_seeds.la \
    plugins/raw_input/raw_input.la \
    plugins/raw_output/raw_output.la \
    plugins/select/select.la \
    plugins/simulate/simulate.la \
    plugins/tally/tally.la \
    plugins/topo_grow/topo_grow.la \
    plugins/topo_split/topo_split.la \
    plugins/unpack/unpack.la

# Those that have kernels. nvcc builds all of plugins/NAME/*.c.
cuda_plugins += calibrate digitize eclcc histogram moments pf_cluster pf_join pf_seeds raw_output select topo_grow \
    topo_split unpack

plugins_hdf5_input_hdf5_input_la_SOURCES = \
    plugins/hdf5_input/catalogue.c \
    plugins/hdf5_input/checks.c \
    plugins/hdf5_input/files.c \
    plugins/hdf5_input/hdf5_input.c
plugins_hdf5_output_hdf5_output_la_SOURCES = \
    plugins/hdf5_output/hdf5_output.c \
    plugins/hdf5_output/parts.c \
    plugins/hdf5_output/records.c \
    plugins/hdf5_output/rows.c \
    plugins/hdf5_output/tables.c
plugins_raw_input_raw_input_la_SOURCES = \
    plugins/raw_input/raw_input.c \
    plugins/raw_input/reader.c
