#pragma once

#include "output/page.h"

/* As wide as the terminal, else $COLUMNS, else 80. Colour on a terminal without NO_COLOR. */
struct page terminal_page(FILE *out);
