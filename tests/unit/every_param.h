/* A module's description with one parameter of every kind, and a geometry for its samplings. */
#ifndef CP_TESTS_EVERY_PARAM_H
#define CP_TESTS_EVERY_PARAM_H

#include <calopipe/module.h>

typedef struct settings {
    bool flag;
    int64_t count, memory;
    float cut;
    double angle;
    cp_numbers steps;
    uint32_t mode;
    const char *label, *file;
    cp_words names, files;
    cp_samplings layers;
} settings;

static const cp_param params[] = {
    CP_BOOL(settings, flag, "false", ""),
    CP_INT(settings, count, "3", "", -5, CP_HUGE, ""),
    CP_INT(settings, memory, "1 MiB", "B", 0, CP_HUGE, ""),
    CP_FLOAT(settings, cut, "500", "MeV", 0, 1e7, ""),
    CP_DOUBLE(settings, angle, "0", "rad", -4, 4, ""),
    CP_NUMBERS(settings, steps, "", "MeV", -1e9, 1e9, ""),
    CP_CHOICE(settings, mode, "slow", "fast slow", ""),
    CP_TEXT(settings, label, "", ""),
    CP_PATH(settings, file, "", ""),
    CP_WORDS(settings, names, "a b", ""),
    CP_PATHS(settings, files, "", ""),
    CP_SAMPLINGS(settings, layers, "FCAL0 EMB2", ""),
    CP_PARAMS_END,
};
static const cp_port ports[] = {{CP_ROLE_INPUT, 0, "cells", "", NULL, NULL, 0, ""}, CP_PORTS_END};
static const char *const sampling_names[] = {"EMB1", "EMB2", "Tile"}, *const calorimeters[] = {"EM", "EM", "HAD"};
static const cp_geometry geometry = {.samplings = 3, .sampling_name = sampling_names, .calorimeter = calorimeters};

#endif
