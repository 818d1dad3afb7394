/* Keeps untrusted text as text wherever it is shown. Each function appends valid UTF-8 to `out`. */
#pragma once

#include "base/buffer.h"

/* Control characters, line ends included, and those that reorder text become \x1b, \n or \u202e. */
void escape_terminal(struct buffer *out, const char *text);

/* One CSV field (RFC 4180). Text that a spreadsheet would run as a formula gets an apostrophe in front. */
void escape_csv(struct buffer *out, const char *text);

/* For HTML and XML, in content or in a quoted attribute. */
void escape_html(struct buffer *out, const char *text);

/* The inside of a JSON string. It cannot end or upset a <script> element around it. */
void escape_json(struct buffer *out, const char *text);

/* One word for a POSIX shell, quoted only if it needs to be. The bytes are kept as they are. */
void escape_shell(struct buffer *out, const char *text);
