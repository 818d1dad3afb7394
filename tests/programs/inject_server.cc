/* A threaded C++ server with leaks, for tests of `attach --inject`. It obeys one command on each line of its stdin, on
 * a worker thread that was there from the start, and answers with a line. */
#include <condition_variable>
#include <cstring>
#include <dlfcn.h>
#include <functional>
#include <iostream>
#include <mutex>
#include <string>
#include <sys/mman.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

#include "common.h"

enum {
    BLOCKS = 100
};

struct Session {
    char bytes[1000];
};

/* The loader fills this pointer, as it does a slot for calls. */
void *(*volatile allocate)(size_t) = malloc;

extern "C" {
NOINLINE void leak_by_new()
{
    for (int i = 0; i < BLOCKS; i++) {
        KEEP(new Session);
        auto *scratch = new char[5000];
        KEEP(scratch);
        delete[] scratch;
    }
}

/* Nothing calls calloc() before this does, so with lazy binding its slot is still unresolved at the injection. */
NOINLINE void leak_by_calloc()
{
    for (int i = 0; i < BLOCKS; i++)
        KEEP(calloc(3, 100));
}

NOINLINE void leak_by_libc()
{
    static char text[70];
    memset(text, 'x', sizeof text - 1);
    for (int i = 0; i < BLOCKS; i++)
        KEEP(strdup(text));
}

NOINLINE void leak_by_pointer()
{
    for (int i = 0; i < BLOCKS; i++)
        KEEP(allocate(11));
}

#ifdef OWN_ALLOCATE
void *OWN_ALLOCATE(size_t size, int flags);
void OWN_FREE(void *block, int flags);
#else
#define OWN_ALLOCATE(size, flags) malloc(size)
#define OWN_FREE(block, flags) free(block)
#endif

NOINLINE void leak_by_own_name()
{
    for (int i = 0; i < BLOCKS; i++) {
        KEEP(OWN_ALLOCATE(40, 0));
        void *scratch = OWN_ALLOCATE(500, 0);
        KEEP(scratch);
        OWN_FREE(scratch, 0);
    }
}

NOINLINE void spin_without_allocating()
{
    spin_ms(400);
}

NOINLINE void work_in_child()
{
    leak_by_calloc();
    spin_ms(100);
}
}

static void leak()
{
    leak_by_new();
    leak_by_calloc();
    leak_by_libc();
    leak_by_pointer();
    leak_by_own_name();
}

/* A thread that runs one job at a time, and allocates nothing for that. */
class Worker
{
    std::mutex lock;
    std::condition_variable changed;
    void (*job)() = nullptr;

  public:
    Worker()
    {
        std::thread([this] {
            for (std::unique_lock<std::mutex> held(lock);; changed.notify_all()) {
                changed.wait(held, [this] { return job; });
                job();
                job = nullptr;
            }
        }).detach();
    }

    void run(void (*function)())
    {
        std::unique_lock<std::mutex> held(lock);
        job = function;
        changed.notify_all();
        changed.wait(held, [this] { return !job; });
    }
};

static void use_plugin(const std::string &path, bool unloads)
{
    void *plugin = dlopen(path.c_str(), RTLD_LAZY);
    CHECK(plugin);
    reinterpret_cast<void (*)()>(dlsym(plugin, "plugin_leak"))();
    CHECK(!unloads || dlclose(plugin) == 0);
}

/* The child works, tells its parent, and then waits or ends. */
static void fork_child(bool stays)
{
    int done[2];
    CHECK(pipe(done) == 0);
    pid_t child = fork();
    if (child == 0) {
        work_in_child();
        close(done[1]);
        while (stays)
            pause();
        _exit(0);
    }
    close(done[1]);
    CHECK(read(done[0], &done[1], 1) == 0 && close(done[0]) == 0);
    CHECK(stays || waitpid(child, nullptr, 0) == child);
}

/* Names the modules that the program's call, its pointer and a new lookup lead to. */
static std::string bindings()
{
    std::string names;
    for (void *function : {(void *)free, (void *)allocate, dlsym(RTLD_DEFAULT, "realloc")}) {
        Dl_info info;
        CHECK(dladdr(function, &info));
        names += std::string(basename(info.dli_fname)) + " ";
    }
    return names;
}

int main()
{
    auto *worker = new Worker, *spinner = new Worker;
    std::cout << "ready" << std::endl;
    for (std::string command, path; std::cin >> command;) {
        if (command == "leak")
            worker->run(leak);
        else if (command == "leak_in_new_thread")
            std::thread(leak).join();
        else if (command == "spin")
            spinner->run(spin_without_allocating);
        else if ((command == "open" || command == "open_and_close") && std::cin >> path)
            use_plugin(path, command == "open_and_close");
        else if (command == "fork" || command == "fork_briefly")
            fork_child(command == "fork");
        else if (command == "exec")
            execl("/proc/self/exe", "inject_server", nullptr);
        std::cout << (command == "bindings" ? bindings() : "done") << std::endl;
    }
}
