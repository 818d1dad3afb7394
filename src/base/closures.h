/* Recognises the names of lambdas, closures, async bodies and the other pieces that a compiler makes of a function:
 *
 *   C++      render::{lambda(int)#2}::operator()    render::$_1::operator()    render._omp_fn
 *   Rust     app::render::{closure#1}               app::render::{{closure}}
 *   Go       main.render.func2 */
#pragma once

#include <stddef.h>

/* The length of the name of the next function that `name` is a piece of, going inwards; 0 if there is no more. Pass 0
 * as `after` for the outermost, and then each result in turn. */
size_t closure_owner_length(const char *name, size_t after);

/* The name that all lambdas or closures of one function share: "render::{lambda}::operator()", or
 * "app::render::{{closure}}". It is from malloc, and NULL if the name has no number to take out. */
char *closure_shared_name(const char *name);
