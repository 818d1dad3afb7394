/* A library that patched_calls.cc loads and unloads. */
long plugin_step(long value);

long plugin_step(long value)
{
    return (value * 31 + 7) % 1000003;
}
