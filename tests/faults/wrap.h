/* Defines what the linker's --wrap=NAME calls in place of NAME. CMakeLists.txt applies that to the
 * product's objects alone, so NAME itself is still the real function here. */
#ifndef GR_TESTS_FAULTS_WRAP_H
#define GR_TESTS_FAULTS_WRAP_H

#include "tests/faults/inject.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists. */
#define WRAP(type, name, parameters)                                                               \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters

#define WRAP_FAILING(type, name, parameters, arguments, failure)                                   \
    WRAP(type, name, parameters)                                                                   \
    {                                                                                              \
        return gr_inject(GR_SYSTEM_CALL, #name) ? (failure) : name arguments;                      \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
