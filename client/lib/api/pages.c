/* Lists named arrays and counters, which the daemon sends one page at a time.
 *
 * The caller's callback may itself use the client, which overwrites the last reply. Each page is
 * therefore decoded from a copy of its frame.
 */
#include "client/lib/link/calls.h"
#include "client/lib/link/session.h"

#include <stdlib.h>

typedef struct visitor {
    gpureduce_entry_fn *entry;
    gpureduce_stat_fn *stat;
    void *context;
} visitor;

static void visit_page(const visitor *visit, const gr_reply *page)
{
    for (size_t i = 0; visit->entry && i < page->entry_count; i++)
        visit->entry(visit->context, &page->entries[i]);
    for (size_t i = 0; visit->stat && i < page->stat_count; i++)
        visit->stat(visit->context, page->stats[i].name, page->stats[i].labels,
                    page->stats[i].value);
}

static gpureduce_status read_pages(gpureduce_client *client, gr_request request,
                                   const visitor *visit, gr_decoder *decoder)
{
    char frame[GR_FRAME_MAX];
    uint64_t session = client->session;
    gr_reply page = {0};
    do {
        /* This restarts the timeout, so that time spent in the callback does not count against
         * it. */
        TRY(gr_connect(client));
        if (client->session != session)
            return FAIL(GPUREDUCE_DISCONNECTED, "the daemon was lost between two pages of `%s`",
                        gr_word(&gr_method_words, (int)request.method));
        request.cursor = page.cursor;
        TRY(gr_round_trip(client, &request, -1));
        memcpy(frame, client->received, client->received_size);
        TRY(gr_reply_decode(decoder, frame, client->received_size, &page, gr_thread_error()));
        visit_page(visit, &page);
    } while (page.cursor);
    return GPUREDUCE_OK;
}

static gpureduce_status visit_all(gpureduce_client *client, gr_request request, visitor visit)
{
    gr_decoder *decoder = gr_decoder_new();
    gpureduce_status status =
        decoder ? read_pages(client, request, &visit, decoder) : FAIL_MEMORY();
    gr_decoder_free(decoder);
    return status;
}

gpureduce_status gpureduce_list_with(gpureduce_client *client, gpureduce_entry_fn *visit,
                                     void *context, uint32_t flags)
{
    REQUIRE(client);
    REQUIRE(visit);
    TRY(gr_check_flags(flags, GPUREDUCE_ALL_USERS));
    gr_request request = {.method = GR_METHOD_LIST, .flags = flags};
    return GR_CONNECTED(client,
                        visit_all(client, request, (visitor){.entry = visit, .context = context}));
}

gpureduce_status gpureduce_list(gpureduce_client *client, gpureduce_entry_fn *visit, void *context)
{
    return gpureduce_list_with(client, visit, context, 0);
}

gpureduce_status gpureduce_stats(gpureduce_client *client, gpureduce_stat_fn *visit, void *context)
{
    REQUIRE(client);
    REQUIRE(visit);
    gr_request request = {.method = GR_METHOD_STATS};
    return GR_CONNECTED(client,
                        visit_all(client, request, (visitor){.stat = visit, .context = context}));
}
