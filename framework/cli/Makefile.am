#bin_PROGRAMS += bin/calopipe
#bin_calopipe_LDADD = $(internals)
#bin_calopipe_SOURCES = framework/cli/main.c
