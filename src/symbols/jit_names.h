/* The names in a JIT's map, made like those of native functions. Pure. */
#pragma once

/* Drops a method's types, and the tier of compilation, which would split a function. In place. */
void jit_name_simplify(char *name);
