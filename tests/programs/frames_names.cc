// Allocates under names that are awkward as patterns, through containers, a wrapper, recursion and a thread.
#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

#define APART __attribute__((noinline))

void *volatile sink;
volatile int calls;

APART void *xmalloc(size_t size)
{
    void *block = malloc(size);
    calls = calls + 1;
    return block;
}

static inline __attribute__((always_inline)) void spend(size_t size)
{
    sink = xmalloc(size);
    free(sink);
}

struct Big {
    APART void operator+=(int)
    {
        spend(1);
    }
    APART void operator+(int)
    {
        spend(2);
    }
    APART void operator[](int)
    {
        spend(4);
    }
    APART void operator()(int)
    {
        spend(8);
    }
    APART void operator*(int)
    {
        spend(16);
    }
    APART void operator<(int)
    {
        spend(32);
    }
    APART void operator<<(int)
    {
        spend(64);
    }
    APART void operator<=(int)
    {
        spend(128);
    }
    APART void operator||(int)
    {
        spend(256);
    }
};

APART void work(const char *, int)
{
    spend(512);
}
APART void work(const std::string &)
{
    spend(1024);
}

namespace a_rather_long_name_of_a_namespace
{
template <class Key, class Value> struct Table {
    APART static void insert()
    {
        spend(sizeof(Key) * 100 + sizeof(Value));
    }
};
} // namespace a_rather_long_name_of_a_namespace

APART void even(int depth);
APART void odd(int depth)
{
    depth ? even(depth - 1) : spend(3000);
    spend(5);
}
APART void even(int depth)
{
    odd(depth - 1);
    spend(7);
}

APART void fill(std::vector<std::vector<int>> &rows)
{
    for (int i = 0; i < 100; i++)
        rows.emplace_back(10000);
}

APART void lose()
{
    sink = new std::map<int, std::string>{{1, std::string(5000, 'x')}}, sink = nullptr;
}
APART void call(const std::function<void()> &function)
{
    function();
}
APART void nap()
{
    std::this_thread::sleep_for(std::chrono::milliseconds(150)), calls = calls + 1;
}

APART void sort_words()
{
    std::vector<std::string> words(200000);
    for (size_t i = 0; i < words.size(); i++)
        words[i] = std::string(1 + i % 7, 'a' + i * i % 23);
    std::sort(words.begin(), words.end());
}

int main(int argc, char **)
{
    if (argc > 1) {
        sort_words();
        return 0;
    }
    using a_rather_long_name_of_a_namespace::Table;
    using Text = std::pair<std::string, std::vector<std::string>>;
    Big big;
    big += 1, big + 1, big[1], big(1), big * 1, big < 1, big << 1, big <= 1, big || 1;
    work("", 1), work(std::string());
    Table<std::pair<Text, int>, char>::insert(), Table<std::pair<Text, int>, short>::insert();
    Table<std::pair<Text, Text>, char>::insert(), Table<std::pair<Text, Text>, short>::insert();
    even(7);
    call([] { spend(11); });
    call([] { spend(13); });
    std::vector<std::vector<int>> rows;
    fill(rows);
    lose();
    std::thread([] { nap(), spend(17); }).join();
}
