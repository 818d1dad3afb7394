// Each case holds or loses C++ objects in one way; test_leaks.py has the answers.
#include <iostream>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

#include "leak_cases.h"

namespace
{

struct Peer {
    std::shared_ptr<Peer> other;
};

struct Destructible {
    ~Destructible()
    {
        KEEP(this);
    }
};

struct First {
    virtual ~First() = default;
    long first = 0;
};

struct Second {
    virtual ~Second() = default;
    long second = 0;
};

struct Both : First, Second {
};

void *volatile global;

void prints()
{
    std::cout << "hello" << std::endl;
}

NOINLINE void vector_of_strings()
{
    KEEP(new std::vector<std::string>(5, std::string(99, 'x')));
}

NOINLINE void map()
{
    auto *numbers = new std::map<int, int>;
    for (int i = 0; i < 10; i++)
        (*numbers)[i] = i;
    KEEP(numbers);
}

NOINLINE void shared_cycle()
{
    auto a = std::make_shared<Peer>(), b = std::make_shared<Peer>();
    a->other = b;
    b->other = a;
}

NOINLINE void held_containers()
{
    static auto *names = new std::unordered_map<int, std::string>;
    thread_local std::vector<int> numbers(100);
    for (int i = 0; i < 100; i++)
        (*names)[i] = std::string(50, 'x');
    KEEP(numbers.data());
}

NOINLINE void second_base()
{
    global = static_cast<Second *>(new Both);
}

NOINLINE void empty_array()
{
    volatile size_t count = 0;
    global = new Destructible[count];
}

NOINLINE void exception()
{
    try {
        KEEP(new long[5]());
        throw std::runtime_error("before the delete");
    } catch (const std::exception &) {
    }
}

} // namespace

int main(int argc, char **argv)
{
#define CASE(name)  \
    {               \
#name, name \
    }
    static const leak_case cases[] = {
        CASE(prints),      CASE(vector_of_strings), CASE(map),       CASE(shared_cycle), CASE(held_containers),
        CASE(second_base), CASE(empty_array),       CASE(exception), {nullptr, nullptr},
    };
    return run_case(cases, argc, argv);
}
