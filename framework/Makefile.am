pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = calopipe.pc
EXTRA_DIST += framework/calopipe.pc.in
CLEANFILES += calopipe.pc

calopipe.pc: framework/calopipe.pc.in Makefile
	$(AM_V_GEN)sed -e 's|%version%|$(PACKAGE_VERSION)|; s|%lib_to_include%|$(lib_to_include)|' \
	    -e 's|%cflags%|$(KERNEL_CFLAGS)|; s|%nvccflags%|$(KERNEL_NVCCFLAGS) -cudart=shared $(CUDA_ARCH_FLAGS)|' $< >$@
