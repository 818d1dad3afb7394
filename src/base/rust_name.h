/* Spells a Rust function in one way, whichever of Rust's two manglings its symbol has.
 *
 *   legacy   app::Cache<K,V>::add            app::io::<impl app::Cache<K,V>>::load
 *   v0       <app::Cache<u64, u8>>::add      <app::Cache<u64, u8>>::load::<&str>
 *   here     app::Cache::add                 app::Cache::load
 *
 * Type arguments are left out, since a legacy symbol does not have them. Results are from malloc. */
#pragma once

/* `demangled` is the text of `symbol`. The symbol may be NULL, but then a method that a trait provides is not told from
 * one that a type implements. */
char *rust_name(const char *demangled, const char *symbol);

/* The same, keeping the arguments of types and traits. They tell `<Id as From<u8>>::from` from `<Id as
 * From<u32>>::from`. */
char *rust_name_with_arguments(const char *demangled, const char *symbol);
