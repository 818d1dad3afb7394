// A fiber of Boost.Context, whose first function returns to a stub that has no unwind tables.
#include <unistd.h>

#include <boost/context/fiber.hpp>

#include "common.h"

NOINLINE void work()
{
    KEEP(malloc(1234));
    spin_ms(100);
    usleep(200000);
}

int main()
{
    boost::context::fiber fiber([](boost::context::fiber &&back) {
        work();
        return std::move(back);
    });
    fiber = std::move(fiber).resume();
}
