/* Text that others wrote: which of it is UTF-8, and which is safe to show. */
#ifndef GR_PROTO_BASE_UTF8_H
#define GR_PROTO_BASE_UTF8_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Reads the character that opens `text`, which is not empty, and gives its length. Gives 0, and the
 * first byte as `*code`, if it is cut short, overlong, a surrogate or beyond Unicode. */
size_t gr_utf8_decode(const char *text, size_t length, uint32_t *code);

/* C0 and C1 controls, line separators, and the marks that reorder text. */
bool gr_is_control(uint32_t code);

/* The length of the character that opens `text`, or 0 if it is malformed or a control. */
size_t gr_printable_length(const char *text, size_t length);

/* Replaces with '?' every byte that is not part of a character, or of a printable one. */
void gr_make_utf8(char *text, size_t length);
void gr_make_printable(char *text, size_t length);

#endif
