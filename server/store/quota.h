/* Quotas. Accounts form a tree: the daemon, each uid, each connection. Whatever uses a resource
 * holds a charge against an account and all above it, and refunds it when it goes. A charge keeps
 * its account alive, so memory that outlives its connection still counts against the uid. */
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
    GR_RESOURCE_COUNT
} gr_resource;

typedef enum gr_scope { GR_DAEMON, GR_USER, GR_CONNECTION, GR_SCOPE_COUNT } gr_scope;

/* As metrics spell them, such as "pinned_bytes". */
extern const char *const gr_resource_names[GR_RESOURCE_COUNT];

typedef struct gr_account {
    uint64_t used[GR_RESOURCE_COUNT];
    const uint64_t *limits;
    struct gr_account *parent;
    size_t refs;
    gr_scope scope;
    uid_t uid;
    gr_list link; /* a user's, in gr_quotas.users */
} gr_account;

typedef struct gr_quotas {
    uint64_t limits[GR_SCOPE_COUNT][GR_RESOURCE_COUNT];
    gr_account daemon;
    gr_list users;
} gr_quotas;

/* All zero is a charge of nothing. */
typedef struct gr_charge {
    gr_account *account;
    gr_resource resource;
    uint64_t amount;
} gr_charge;

/* The caller fills in `limits`. */
void gr_quotas_init(gr_quotas *quotas);

/* The account of a new connection, or NULL if memory ran out. */
gr_account *gr_account_new(gr_quotas *quotas, uid_t uid);
void gr_account_unref(gr_account *account);

/* The narrowest of the account and those above it that has no room for `amount`, or NULL. */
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

/* Names the limit if there is no room. */
gpureduce_status gr_account_check(const gr_account *account, gr_resource resource, uint64_t amount,
                                  gr_error *error);

/* Charges if there is room, and otherwise names the limit. */
gpureduce_status gr_charge_take(gr_charge *charge, gr_account *account, gr_resource resource,
                                uint64_t amount, gr_error *error);

/* Charges whether or not there is room. */
void gr_charge_force(gr_charge *charge, gr_account *account, gr_resource resource, uint64_t amount);

/* Lifts a charge off its connection, leaving it with the uid. */
void gr_charge_move_to_user(gr_charge *charge);

void gr_charge_refund(gr_charge *charge);

#endif
