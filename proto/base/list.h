/* Intrusive circular lists. A link that is in no list points at itself. */
#ifndef GR_PROTO_BASE_LIST_H
#define GR_PROTO_BASE_LIST_H

#include <stdbool.h>
#include <stddef.h>

typedef struct gr_list {
    struct gr_list *prev, *next;
} gr_list;

#define GR_CONTAINER(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Loops `at` over the links of a list. The body may remove `at`, but no other link. */
#define GR_LIST_EACH(at, list)                                                                     \
    for (gr_list * (at) = (list)->next, *at##_next = (at)->next; (at) != (list);                   \
         (at) = at##_next, at##_next = (at)->next)

static inline void gr_list_init(gr_list *list)
{
    list->prev = list->next = list;
}

static inline bool gr_list_empty(const gr_list *list)
{
    return list->next == list;
}

static inline bool gr_list_linked(const gr_list *link)
{
    return link->next != link;
}

static inline void gr_list_append(gr_list *list, gr_list *link)
{
    link->prev = list->prev;
    link->next = list;
    list->prev->next = link;
    list->prev = link;
}

/* Harmless on a link that is in no list. */
static inline void gr_list_remove(gr_list *link)
{
    link->prev->next = link->next;
    link->next->prev = link->prev;
    gr_list_init(link);
}

/* Takes a link from wherever it is to the end of `list`. */
static inline void gr_list_move(gr_list *list, gr_list *link)
{
    gr_list_remove(link);
    gr_list_append(list, link);
}

/* Removes and returns the first link, or NULL. */
static inline gr_list *gr_list_pop(gr_list *list)
{
    gr_list *first = list->next;
    if (first == list)
        return NULL;
    list->next = first->next;
    list->next->prev = list;
    gr_list_init(first);
    return first;
}

/* Moves all of `from` to the front of `list`. */
static inline void gr_list_splice(gr_list *list, gr_list *from)
{
    if (gr_list_empty(from))
        return;
    from->prev->next = list->next;
    list->next->prev = from->prev;
    list->next = from->next;
    list->next->prev = list;
    gr_list_init(from);
}

#endif
