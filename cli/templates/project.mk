# `make` builds @NAME@.so for the CPU, and @NAME@.cuda.so where nvcc exists. `make check` tries them.
NAME = @NAME@

# The installation that wrote this project. For another one:
#   make CALOPIPE=PREFIX/bin/calopipe LIBDIR=PREFIX/lib
CALOPIPE = @PROGRAM@
LIBDIR = @LIBDIR@
# pkg-config does not quote all that a shell acts on, so the folder is put into its answer afterwards.
pkg_config = $(subst LIBDIR,$(LIBDIR),$(shell cd $(LIBDIR) && \
    PKG_CONFIG_PATH=pkgconfig pkg-config --define-variable=libdir=LIBDIR $(1) calopipe))

# The nvcc that built calopipe, or else any.
NVCC ?= $(or $(wildcard $(call pkg_config,--variable=nvcc)),$(shell \
    PATH="$${CUDA_HOME:+$$CUDA_HOME/bin:}$$PATH:/usr/local/cuda/bin" command -v nvcc))
CFLAGS ?= -O3 -g
NVCCFLAGS ?= -O3 -lineinfo
# In C a float silently becomes a double where nvcc keeps it a float, and the two builds would then differ.
WARNINGS = -Wall -Wextra -Werror=double-promotion

all: $(NAME).so $(if $(NVCC),$(NAME).cuda.so)

compile = $(CC) -std=c11 $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(call pkg_config,--cflags) \
    -shared -fPIC -fvisibility=hidden $(LDFLAGS) -o $@ $< $(call pkg_config,--libs) -lm $(LDLIBS)

$(NAME).so: $(NAME).c $(wildcard *.h)
	$(compile)

# Four threads for each event, as a stand-in for a GPU's teams.
check-teams.so: $(NAME).c $(wildcard *.h)
	$(compile) -DCP_TEST_TEAMS -D_POSIX_C_SOURCE=200809L -pthread

# The second line's -fno flags keep libstdc++ out of a plugin that is written in C.
$(NAME).cuda.so: $(NAME).c $(wildcard *.h)
	$(NVCC) -x cu $(CPPFLAGS) $(NVCCFLAGS) $(call pkg_config,--variable=nvccflags) \
	    -shared -Xcompiler=-fPIC,-fvisibility=hidden,-fno-exceptions,-fno-threadsafe-statics -Xlinker=--as-needed \
	    -o $@ $< $(call pkg_config,--libs) $(LDLIBS)

# One thread must give the same bits as teams of threads, which are slow, and as the GPU if there is one.
check: all check-teams.so
	$(CALOPIPE) run job.ini output.file=check-one.h5 --backend cpu --events 1
	$(CALOPIPE) run job.ini $(NAME).module=./check-teams.so output.file=check-teams.h5 --backend cpu --events 1
	$(CALOPIPE) diff check-one.h5 check-teams.h5
	$(CALOPIPE) run job.ini job.debug=true output.file=check-cpu.h5 --backend cpu --batch 1
	$(CALOPIPE) run job.ini output.file=check-auto.h5 --report check-auto.json --backend auto --batch 5
	$(CALOPIPE) diff check-cpu.h5 check-auto.h5
	@if grep -q '"backend": *"cuda"' check-auto.json; then echo "The CPU, its test teams and the GPU agree."; \
	else echo "The CPU and its test teams agree, but no GPU ran. Check again on a machine that has one."; fi

clean:
	rm -f $(NAME).so $(NAME).cuda.so check-teams.so check-*.h5 check-auto.json

.PHONY: all check clean
