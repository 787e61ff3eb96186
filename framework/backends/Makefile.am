# The CUDA back end is a module of its own, so that the library and the command do not link CUDA.
cuda_backend_sources = framework/backends/cuda*.cu
cuda_backend = $(if $(call sources,$(cuda_backend_sources)),framework/backends/cuda.so)
EXTRA_DIST += $(call sources,$(cuda_backend_sources))
libcalopipe_la_SOURCES += framework/backends/card.c
libcalopipe_la_SOURCES += framework/backends/cpu.c
