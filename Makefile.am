# One Makefile for the whole tree. The fragments in make/ add to the variables below.
ACLOCAL_AMFLAGS = -I make

includes = $(addprefix -I$(srcdir)/,framework files api kernels .)
warnings = -Wall -Wextra -Wno-missing-field-initializers -Werror=double-promotion
if WERROR
warnings += -Werror
endif

# The command and the library find the rest of an installation by these relative paths, so it can be moved.
relative = $(shell realpath -ms --relative-to='$(1)' '$(2)')
bin_to_lib := $(call relative,$(bindir),$(libdir))
lib_to_data := $(call relative,$(libdir),$(datadir))
lib_to_include := $(call relative,$(libdir),$(includedir))

AM_CPPFLAGS = $(includes) -D_GNU_SOURCE -DCP_VERSION='"$(PACKAGE_VERSION)"' \
    -DCP_DATA_FROM_LIB='"$(lib_to_data)"' $(HDF5_CFLAGS) $(INIH_CFLAGS) $(DEFLATE_CFLAGS) $(CODECS_CFLAGS) \
    $(JANSSON_CFLAGS) $(CUNIT_CFLAGS)
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden $(KERNEL_CFLAGS) $(warnings) $(CHECK_CFLAGS)

# Programs and plugins link the library as a stranger's do. Libtool is not told, as it would write the prefix into them.
linked_library = bin/$(bin_to_lib)/libcalopipe.so
client_flags = -Wl,-rpath,'$$ORIGIN/$(bin_to_lib)'

# Most libraries here are plugins.
AM_LDFLAGS = -module -avoid-version $(if $(filter %.la,$@),$(link_library))
link_library = -Wl,$(linked_library)
plugindir = $(pkglibdir)

lib_LTLIBRARIES = libcalopipe.la
libcalopipe_la_SOURCES =
libcalopipe_la_LIBADD = $(HDF5_LIBS) $(INIH_LIBS) $(DEFLATE_LIBS) $(CODECS_LIBS) $(JANSSON_LIBS)
libcalopipe_la_LDFLAGS = -version-info 0:0:0

sources = $(wildcard $(addprefix $(srcdir)/,$(1)))
bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
plugin_LTLIBRARIES =
cuda_plugins =
pkgdata_DATA =
pkginclude_HEADERS = $(call sources,$(addsuffix /calopipe/*.h,framework files api kernels))
detaildir = $(pkgincludedir)/detail
detail_HEADERS = $(call sources,framework/calopipe/detail/*.h)
headers = framework/*/*.h files/*.h api/*.h cli/*.h kernels/*/*.h plugins/*/*.h benchmarks/*.h tests/*/*.h
noinst_HEADERS = $(filter-out $(pkginclude_HEADERS),$(call sources,$(headers)))
# The manual is installed as it lies in the source, so that its links hold.
dist_doc_DATA = $(call sources,README.md CHANGELOG.md CONTRIBUTING.md)
pagedir = $(docdir)/docs
dist_page_DATA = $(call sources,docs/*.md docs/*.png)
EXTRA_DIST = $(call sources,bootstrap .clang-format .clang-tidy ruff.toml kernels/*.py)
EXTRA_DIST += $(call sources,python/*.toml python/*.md python/*/*.py python/*/*/*.py python/*/py.typed)
EXTRA_DIST += $(call sources,python/calopipe/plot/*.html python/calopipe/plot/*.js)
EXTRA_DIST += $(call sources,python/wheel/build python/wheel/*.c)
EXTRA_DIST += framework/base/units.def python/calopipe/units.def python/calopipe/convert/headings.def
CLEANFILES =

include make/library.am
include make/files.am
include make/cli.am
include make/plugins.am
include make/configs.am
include make/tests.am
include make/cuda.am
include make/root.am
include make/sdk.am
include make/tree.am
include make/checks.am
