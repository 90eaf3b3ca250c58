/* The daemon's settings. One table gives each its flag, its environment variable, its default and
 * its line of help. A flag overrides the environment. */
#ifndef GR_SERVER_PROCESS_CONFIG_H
#define GR_SERVER_PROCESS_CONFIG_H

#include "server/store/quota.h"

#include <stdio.h>

typedef enum gr_backend_choice {
    GR_BACKEND_AUTO,
    GR_BACKEND_CUDA,
    GR_BACKEND_CPU
} gr_backend_choice;

/* A limit as the operator gave it. */
typedef struct gr_limit_setting {
    uint64_t amount;
    bool percent; /* `amount` is a percentage of the host's or the device's memory */
    bool is_default;
} gr_limit_setting;

/* The table in config.c describes each field. A number that has no default is -1 until it is set.
 */
typedef struct gr_config {
    const char *socket;
    int64_t socket_mode;
    const char *state_dir;
    int64_t save_seconds;
    int64_t backend; /* a gr_backend_choice */
    int64_t device;
    int64_t threads;
    bool resident;
    bool batching;
    bool allow_cuda_ipc;
    int64_t spin_us;
    int64_t hang_ms;
    int64_t drain_ms;
    int64_t hello_ms;
    int64_t unread_ms;
    int64_t ready_fd;
    int64_t exit_with_fd;
    bool quiet;
    bool strict_environment;
    bool help;
    bool version;
    int64_t max_captures;
    int64_t max_scratch_bytes;
    gr_limit_setting limits[GR_SCOPE_COUNT][GR_RESOURCE_COUNT];
} gr_config;

void gr_config_defaults(gr_config *config);

/* Changes one setting. `name` is its flag without the leading dashes. `value` is not copied, so it
 * must outlive `config`. */
gpureduce_status gr_config_set(gr_config *config, const char *name, const char *value,
                               gr_error *error);

/* Applies the defaults, then `environment`, and then `arguments`. Both lists end with NULL. */
gpureduce_status gr_config_load(gr_config *config, char *const *arguments, char *const *environment,
                                gr_error *error);

void gr_config_print_help(FILE *stream);

/* Returns --max-scratch-bytes, or if that is not set, a default that follows from
 * --max-device-bytes. A result of 0 stands for the device's whole size. */
uint64_t gr_config_scratch_limit(const gr_config *config);

/* Returns the flag that sets a limit, without the leading dashes. */
const char *gr_limit_name(gr_scope scope, gr_resource resource);

#endif
