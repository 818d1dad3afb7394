// Loading and unloading libraries, and the other things that hold the locks which an unwinder might want.
#include <atomic>
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <unistd.h>

#include "scenario.h"

template <typename Function> static Function *find(void *library, const char *name)
{
    CHECK(library);
    return (Function *)dlsym(library, name);
}

static void runpath()
{
    CHECK(find<void *(const char *)>(dlopen(arguments[0], RTLD_NOW), "plugin_open")("libbare.so"));
}

// Prints whether every plugin got the same address.
static void in_turn()
{
    void *first = nullptr;
    bool same = true;
    for (char **path = arguments; *path; path++) {
        void *plugin = dlopen(*path, RTLD_NOW);
        auto *work = find<void(int)>(plugin, "plugin_work");
        same &= !first || first == (void *)work;
        first = (void *)work;
        work(100);
        dlclose(plugin);
    }
    fprintf(stderr, same ? "same\n" : "moved\n");
}

static void relative()
{
    auto *work = find<void(int)>(dlopen(arguments[0], RTLD_NOW), "plugin_work");
    CHECK(chdir("/") == 0);
    work(0);
}

NOINLINE static void *reload(void *path)
{
    int unloads = 0;
    for (int i = 0; i < 1000; i++) {
        void *plugin = dlopen((char *)path, RTLD_NOW);
        find<void(int *)>(plugin, "plugin_touch")(&unloads);
        dlclose(plugin);
    }
    CHECK(unloads == 1000);
    return nullptr;
}

static void reload_in_two_threads()
{
    pthread_t threads[] = {start_thread(reload, arguments[0]), start_thread(reload, arguments[1])};
    join_threads(threads, 2);
}

#define LOOP(name, body)                    \
    NOINLINE static void *name(void *)      \
    {                                       \
        while (thread_cpu_ns() < 150000000) \
            for (int i = 0; i < 20; i++)    \
                body;                       \
        return nullptr;                     \
    }

static void throw_and_catch()
{
    try {
        throw 1;
    } catch (int) {
        free(kept(malloc(1)));
    }
}

static int allocate_in_callback(dl_phdr_info *, size_t, void *)
{
    free(kept(malloc(2)));
    return 0;
}

static void ask_for_stack()
{
    pthread_attr_t attributes;
    CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0);
    pthread_attr_destroy(&attributes);
}

static thread_local void *addresses[32];
LOOP(throwing, throw_and_catch())
LOOP(tracing, backtrace(addresses, 32))
LOOP(loading, dlclose(dlopen(arguments[0], RTLD_NOW)))
LOOP(iterating, dl_iterate_phdr(allocate_in_callback, nullptr))
LOOP(asking, ask_for_stack())

extern "C" void __register_frame(void *);

static void lock_holders()
{
    // A CIE and the end mark: enough to send every throw through libgcc's list of registered frames, and its lock.
    alignas(8) static unsigned char frame[] = {12, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0x78, 16, 0, 0, 0, 0, 0, 0, 0};
    __register_frame(frame);
    pthread_t threads[] = {start_thread(throwing, nullptr), start_thread(tracing, nullptr),
                           start_thread(loading, nullptr), start_thread(iterating, nullptr),
                           start_thread(asking, nullptr)};
    join_threads(threads, 5);
}

static std::atomic<void (*)(int *)> newest_touch;
static std::atomic<int> touches;

static void *touching(void *)
{
    for (void (*seen)(int *) = nullptr; touches < 64; free(kept(malloc(3)))) {
        if (newest_touch != seen) {
            (seen = newest_touch)(nullptr);
            touches++;
        }
    }
    return nullptr;
}

// An old thread meets the TLS of 64 new libraries, which makes it allocate inside __tls_get_addr.
static void many_with_tls()
{
    pthread_t thread = start_thread(touching, nullptr);
    void *plugins[64];
    for (int i = 0; i < 64; i++) {
        newest_touch = find<void(int *)>(plugins[i] = dlopen(arguments[i], RTLD_NOW), "plugin_touch");
        while (touches <= i)
            usleep(100);
    }
    join_threads(&thread, 1);
    for (void *plugin : plugins)
        dlclose(plugin);
}

SCENARIOS(SCENARIO(runpath), SCENARIO(in_turn), SCENARIO(relative), SCENARIO(reload_in_two_threads),
          SCENARIO(lock_holders), SCENARIO(many_with_tls))
