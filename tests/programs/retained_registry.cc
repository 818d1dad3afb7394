// Three containers are filled through the same functions, and only `audit` never evicts. The argument is the number of
// requests; with a second one, it pauses for that many microseconds after every fourth.
#include <unistd.h>

#include <cstdlib>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

struct Blob {
    std::vector<char> data;
};

struct Registry {
    std::unordered_map<std::string, std::shared_ptr<Blob>> audit;
    std::map<long, std::shared_ptr<Blob>> cache;
    std::deque<std::shared_ptr<Blob>> recent;
};

struct Handler {
    virtual ~Handler() = default;
};

struct Uploader : Handler {
    char buffer[4096] = {};
};

Registry *g_registry;
std::vector<std::unique_ptr<Handler>> *g_handlers;

__attribute__((noinline)) std::shared_ptr<Blob> make_blob()
{
    auto blob = std::make_shared<Blob>();
    blob->data.assign(2000, 'x');
    return blob;
}

int main(int argc, char **argv)
{
    g_registry = new Registry;
    g_handlers = new std::vector<std::unique_ptr<Handler>>;
    for (int i = 0; i < 3; i++)
        g_handlers->push_back(std::make_unique<Uploader>());
    for (long id = 0; id < atol(argv[1]); id++) {
        auto blob = make_blob();
        g_registry->cache[id % 100] = blob;
        g_registry->recent.push_back(blob);
        if (g_registry->recent.size() > 20) {
            g_registry->recent.front().reset(); // Otherwise the slot that it leaves still holds the pointer.
            g_registry->recent.pop_front();
        }
        if (id % 2 == 0)
            g_registry->audit[std::to_string(id)] = blob;
        if (argc > 2 && id % 4 == 0)
            usleep(atoi(argv[2]));
    }
}
