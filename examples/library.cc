// Holds a piece of code to a number of allocations, as a unit test might, and then lists what it lost.
//
//     c++ -O2 -g library.cc $(pkg-config --cflags --libs sonde) && SONDE_HEAP=exact ./a.out
#include <sonde.h>

#include <atomic>
#include <cstring>
#include <iostream>
#include <vector>

// Counts the allocations of all threads while it lives.
class AllocationCounter
{
  public:
    AllocationCounter()
    {
        sonde_callbacks_add(on_alloc, nullptr, this);
    }
    ~AllocationCounter()
    {
        sonde_callbacks_remove(on_alloc, nullptr, this);
    }
    AllocationCounter(const AllocationCounter &) = delete;
    AllocationCounter &operator=(const AllocationCounter &) = delete;

    long count() const
    {
        return count_;
    }

  private:
    static void on_alloc(void *self, void *, size_t)
    {
        static_cast<AllocationCounter *>(self)->count_++;
    }

    std::atomic<long> count_{0};
};

static long allocations_to_fill(bool reserves)
{
    AllocationCounter counter;
    std::vector<int> numbers;
    if (reserves)
        numbers.reserve(1024);
    for (int i = 0; i < 1024; i++)
        numbers.push_back(i);
    return counter.count();
}

static std::vector<int> *volatile current_page;

// Each call loses the page of the call before: the vector, and its elements.
static void turn_page()
{
    current_page = new std::vector<int>(100);
}

int main()
{
    long growing = allocations_to_fill(false), reserved = allocations_to_fill(true);
    std::cout << "growing: " << growing << " allocations; reserved: " << reserved << '\n';

    for (int i = 0; i < 4; i++)
        turn_page();
    int64_t lost = sonde_dump_leaks("leaks.txt", 0);
    if (lost < 0)
        std::cout << "no scan: " << std::strerror(static_cast<int>(-lost)) << "; set SONDE_HEAP=exact\n";
    else
        std::cout << lost << " blocks lost; see leaks.txt\n";
}
