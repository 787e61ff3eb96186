/* The table of the toy plugins, with which the engine is tested. */
#ifndef CP_TESTS_TOY_H
#define CP_TESTS_TOY_H

#include <calopipe/module.h>

#define TOY_ITEMS(X)                         \
    X(uint32_t, value, 1, 0, "", "a number") \
    X(uint32_t, tag, 1, CP_SCALAR, "", "the event's position")
CP_TABLE(toy_items, TOY_ITEMS)

#endif
