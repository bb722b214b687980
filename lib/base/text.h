/* SPDX-License-Identifier: MIT */
/* Reading and showing text that people wrote, whatever the locale. */
#ifndef PP_BASE_TEXT_H
#define PP_BASE_TEXT_H

#include <stdbool.h>
#include <stdint.h>

/*
 * Skips white space, including the Unicode spaces that copied text often has.
 */
const char *pp_skip_space(const char *text);

/* Returns whether @text is @word in any case, with only white space around. */
bool pp_is_word(const char *text, const char *word);

/*
 * Returns the length of the UTF-8 character at @text, or 0 if it is not valid.
 * mbrtowc() would depend on the locale, and accepts values past U+10FFFF.
 */
int pp_utf8_decode(const char *text, uint32_t *code);

/* Returns true for control characters, line separators and bidi controls. */
bool pp_is_control(uint32_t code);

/*
 * The two macros below make strings for "%s". Each is valid until the end of
 * the enclosing block.
 */
#define PP_BYTES_SIZE 24
#define PP_QUOTE_SIZE 320
/* "512 bytes", "1.5 GiB" */
#define PP_BYTES(bytes) pp_format_bytes((char[PP_BYTES_SIZE]){ 0 }, bytes)
/* A user's text in double quotes, control characters escaped, cut if long. */
#define PP_QUOTE(text) pp_quote((char[PP_QUOTE_SIZE]){ 0 }, text)

const char *pp_format_bytes(char *out, uint64_t bytes);
const char *pp_quote(char *out, const char *text);

#endif /* PP_BASE_TEXT_H */
