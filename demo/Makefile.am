bin_PROGRAMS += bin/calopipe-demo-detector
bin_calopipe_demo_detector_SOURCES = demo/detector.c
bin_calopipe_demo_detector_LDADD = $(internals)
pkgdata_DATA += demo-geometry.h5 demo-conditions.h5
CLEANFILES += demo-geometry.h5 demo-conditions.h5

# One run writes both files. A pattern rule says so to a parallel make.
%-geometry.h5 %-conditions.h5: bin/calopipe-%-detector$(EXEEXT)
	$(AM_V_GEN)$< $*-geometry.h5 $*-conditions.h5
