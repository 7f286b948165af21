/* `check --explain`: prints the tables that confine each command. */
#pragma once

#include "output/page.h"

/* The policies of the named command, as a mask of enum policy_id. 0 if there is no such command. */
unsigned explain_policies_of(const char *command);

void explain_print(const struct page *page, unsigned chosen);
void explain_print_json(FILE *out, unsigned chosen);
