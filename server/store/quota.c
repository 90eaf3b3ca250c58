#include "server/store/quota.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

const char *const gr_resource_names[GR_RESOURCE_COUNT] = {
    "connections", "descriptors",   "buffers",  "pinned_bytes", "device_bytes",
    "plans",       "prepared_jobs", "requests", "state_bytes"};

void gr_quotas_init(gr_quotas *quotas, const gr_quota_limits *limits)
{
    quotas->limits = *limits;
    quotas->daemon = (gr_account){.limits = quotas->limits.values[GR_DAEMON],
                                  .flags = quotas->limits.flags[GR_DAEMON],
                                  .refs = 1};
    gr_list_init(&quotas->users);
}

static gr_account *child_new(gr_quotas *quotas, gr_account *parent, uid_t uid)
{
    gr_account *account = malloc(sizeof *account);
    if (!account)
        return NULL;
    gr_scope scope = parent->scope == GR_DAEMON ? GR_USER : GR_CONNECTION;
    *account = (gr_account){.limits = quotas->limits.values[scope],
                            .flags = quotas->limits.flags[scope],
                            .parent = parent,
                            .refs = 1,
                            .scope = scope,
                            .uid = uid};
    gr_list_init(&account->link);
    parent->refs++;
    return account;
}

gr_account *gr_account_of_user(gr_quotas *quotas, uid_t uid)
{
    GR_LIST_EACH (at, &quotas->users) {
        gr_account *user = GR_CONTAINER(at, gr_account, link);
        if (user->uid == uid) {
            user->refs++;
            return user;
        }
    }
    gr_account *user = child_new(quotas, &quotas->daemon, uid);
    if (user)
        gr_list_append(&quotas->users, &user->link);
    return user;
}

gr_account *gr_account_new(gr_quotas *quotas, uid_t uid)
{
    gr_account *user = gr_account_of_user(quotas, uid);
    gr_account *account = user ? child_new(quotas, user, uid) : NULL;
    gr_account_unref(user);
    return account;
}

void gr_account_unref(gr_account *account)
{
    while (account && --account->refs == 0) {
        gr_account *parent = account->parent;
        for (int resource = 0; resource < GR_RESOURCE_COUNT; resource++)
            assert(account->used[resource] == 0);
        gr_list_remove(&account->link);
        free(account);
        account = parent;
    }
}

gpureduce_status gr_account_check(const gr_account *account, gr_resource resource, uint64_t amount,
                                  gr_error *error)
{
    const gr_account *full = gr_account_full(account, resource, amount);
    if (!full)
        return GPUREDUCE_OK;
    char user[32];
    snprintf(user, sizeof user, "uid %u", (unsigned)full->uid);
    const char *holders[] = {"the daemon", user, "this connection"};
    return gr_fail(error, GPUREDUCE_LIMIT,
                   "the limit --%s is %" PRIu64 "; %s holds %" PRIu64 " and needs %" PRIu64 " more",
                   full->flags[resource], full->limits[resource], holders[full->scope],
                   full->used[resource], amount);
}

gpureduce_status gr_charge_take(gr_charge *charge, gr_account *account, gr_resource resource,
                                uint64_t amount, gr_error *error)
{
    gpureduce_status status = gr_account_check(account, resource, amount, error);
    if (status == GPUREDUCE_OK)
        gr_charge_force(charge, account, resource, amount);
    return status;
}

void gr_charge_force(gr_charge *charge, gr_account *account, gr_resource resource, uint64_t amount)
{
    *charge = (gr_charge){account, resource, amount};
    account->refs++;
    for (; account; account = account->parent)
        account->used[resource] += amount;
}

void gr_charge_move_to_user(gr_charge *charge)
{
    gr_account *account = charge->account;
    if (!account || account->scope != GR_CONNECTION)
        return;
    account->used[charge->resource] -= charge->amount;
    charge->account = account->parent;
    charge->account->refs++;
    gr_account_unref(account);
}

void gr_charge_refund(gr_charge *charge)
{
    for (gr_account *account = charge->account; account; account = account->parent)
        account->used[charge->resource] -= charge->amount;
    gr_account_unref(charge->account);
    charge->account = NULL;
}
