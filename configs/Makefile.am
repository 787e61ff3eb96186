dist_pkgdata_DATA = $(call sources,configs/*.ini)
