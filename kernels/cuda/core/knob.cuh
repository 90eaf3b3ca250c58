// TEMPORARY: a tuning constant that the environment may override.
#pragma once

#include <cstdint>
#include <cstdlib>

inline uint64_t knob(const char *name, uint64_t usual)
{
    const char *text = getenv(name);
    return text ? strtoull(text, nullptr, 0) : usual;
}
