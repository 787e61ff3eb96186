# `make` builds @NAME@.so for the CPU, and @NAME@.cuda.so where nvcc exists. `make check` tries them.
NAME = @NAME@

# The installation that wrote this project. For another one:
#   make CALOPIPE=PREFIX/bin/calopipe LIBDIR=PREFIX/lib
CALOPIPE = @PROGRAM@
LIBDIR = @LIBDIR@
# pkg-config does not quote all that a shell acts on, so the folder is put into its answer afterwards.
pkg_config = $(subst LIBDIR,$(LIBDIR),$(shell cd $(LIBDIR) && \
    PKG_CONFIG_PATH=pkgconfig pkg-config --define-variable=libdir=LIBDIR $(1) calopipe))

NVCC ?= $(shell PATH="$${CUDA_HOME:+$$CUDA_HOME/bin:}$$PATH:/usr/local/cuda/bin" command -v nvcc)
CFLAGS ?= -O3 -g
NVCCFLAGS ?= -O3 -lineinfo
# In C a float silently becomes a double where nvcc keeps it a float, and the two builds would then differ.
WARNINGS = -Wall -Wextra -Werror=double-promotion

all: $(NAME).so $(if $(NVCC),$(NAME).cuda.so)

$(NAME).so: $(NAME).c $(wildcard *.h)
	$(CC) -std=c11 $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(call pkg_config,--cflags) \
	    -shared -fPIC -fvisibility=hidden $(LDFLAGS) -o $@ $< -lm $(LDLIBS)

$(NAME).cuda.so: $(NAME).c $(wildcard *.h)
	$(NVCC) -x cu $(CPPFLAGS) $(NVCCFLAGS) $(call pkg_config,--variable=nvccflags) \
	    -shared -Xcompiler=-fPIC,-fvisibility=hidden -o $@ $< $(LDLIBS)

# One event at a time on the CPU, in guarded memory, must give the bits of batches on the GPU if there is one.
check: all
	$(CALOPIPE) run job.ini job.debug=true output.file=check-cpu.h5 --backend cpu --batch 1
	$(CALOPIPE) run job.ini output.file=check-auto.h5 --backend auto --batch 5
	$(CALOPIPE) diff check-cpu.h5 check-auto.h5

clean:
	rm -f $(NAME).so $(NAME).cuda.so check-cpu.h5 check-auto.h5

.PHONY: all check clean
