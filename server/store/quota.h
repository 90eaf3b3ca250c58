/* Quotas bound what clients can make the daemon hold.
 *
 * Accounts form a tree with three levels: the daemon, each uid, and each connection. Whatever uses
 * a resource holds a charge, which counts against one account and all those above it, and refunds
 * the charge when it is freed. A charge keeps its account alive, so memory that outlives its
 * connection still counts against the uid. */
#ifndef GR_SERVER_STORE_QUOTA_H
#define GR_SERVER_STORE_QUOTA_H

#include "proto/base/error.h"
#include "proto/base/list.h"

#include <sys/types.h>

typedef enum gr_resource {
    GR_CONNECTIONS,
    GR_DESCRIPTORS,
    GR_BUFFERS,
    GR_PINNED_BYTES,
    GR_DEVICE_BYTES,
    GR_PLANS,
    GR_PREPARED,
    GR_REQUESTS,
    GR_STATE_BYTES,
    GR_RESOURCE_COUNT
} gr_resource;

typedef enum gr_scope { GR_DAEMON, GR_USER, GR_CONNECTION, GR_SCOPE_COUNT } gr_scope;

/* The resources as the metrics spell them, such as "pinned_bytes". */
extern const char *const gr_resource_names[GR_RESOURCE_COUNT];

typedef struct gr_quota_limits {
    uint64_t values[GR_SCOPE_COUNT][GR_RESOURCE_COUNT];
    /* The flag that sets each limit, without its dashes. A refusal names it. */
    const char *flags[GR_SCOPE_COUNT][GR_RESOURCE_COUNT];
} gr_quota_limits;

typedef struct gr_account {
    uint64_t used[GR_RESOURCE_COUNT];
    const uint64_t *limits;   /* the row of gr_quota_limits.values for its scope */
    const char *const *flags; /* the row of gr_quota_limits.flags for its scope */
    struct gr_account *parent;
    size_t refs;
    gr_scope scope;
    uid_t uid;
    gr_list link; /* in gr_quotas.users, if it is a uid's account */
} gr_account;

typedef struct gr_quotas {
    gr_quota_limits limits;
    gr_account daemon;
    gr_list users;
} gr_quotas;

/* A zeroed struct is an empty charge, which is safe to refund. */
typedef struct gr_charge {
    gr_account *account;
    gr_resource resource;
    uint64_t amount;
} gr_charge;

void gr_quotas_init(gr_quotas *quotas, const gr_quota_limits *limits);

/* Returns an account for a new connection, under its uid's account, or NULL if memory ran out. */
gr_account *gr_account_new(gr_quotas *quotas, uid_t uid);

/* Returns a reference to a uid's account, or NULL if memory ran out. */
gr_account *gr_account_of_user(gr_quotas *quotas, uid_t uid);

/* Accepts NULL. */
void gr_account_unref(gr_account *account);

/* Returns the first account, going up from `account`, that has no room for `amount` more. Returns
 * NULL if all have room. */
static inline const gr_account *gr_account_full(const gr_account *account, gr_resource resource,
                                                uint64_t amount)
{
    for (; account; account = account->parent) {
        uint64_t limit = account->limits[resource];
        if (amount > limit || account->used[resource] > limit - amount)
            break;
    }
    return account;
}

/* Fails if there is no room for `amount` more, with an error that names the limit. */
gpureduce_status gr_account_check(const gr_account *account, gr_resource resource, uint64_t amount,
                                  gr_error *error);

/* Charges the account if there is room, and otherwise fails as gr_account_check() does. */
gpureduce_status gr_charge_take(gr_charge *charge, gr_account *account, gr_resource resource,
                                uint64_t amount, gr_error *error);

/* Charges the account even if that exceeds a limit. */
void gr_charge_force(gr_charge *charge, gr_account *account, gr_resource resource, uint64_t amount);

/* Stops a charge from counting against its connection. It still counts against the uid. */
void gr_charge_move_to_user(gr_charge *charge);

/* Leaves the charge empty, so a second refund does nothing. */
void gr_charge_refund(gr_charge *charge);

#endif
