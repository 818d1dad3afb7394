// A small C++ program with templates, inlining, threads, a lock and a leak. Its argument scales the work.
#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "common.h"

namespace shop
{

struct Order {
    std::string product;
    long quantity;
};

class Catalogue
{
  public:
    NOINLINE void add(const Order &order)
    {
        std::lock_guard<std::mutex> guard(lock);
        sold[order.product].push_back(order.quantity);
    }

    NOINLINE std::vector<std::string> best_sellers()
    {
        std::lock_guard<std::mutex> guard(lock);
        std::vector<std::string> names;
        for (const auto &entry : sold)
            names.push_back(entry.first);
        std::sort(names.begin(), names.end(), [&](auto &a, auto &b) { return sold[a].size() > sold[b].size(); });
        return names;
    }

  private:
    std::mutex lock;
    std::map<std::string, std::vector<long>> sold;
};

NOINLINE Order parse_order(const std::string &line)
{
    std::istringstream words(line);
    Order order;
    words >> order.product >> order.quantity;
    return order;
}

NOINLINE void audit(const Order &order)
{
    KEEP(strdup(order.product.c_str()));
}

NOINLINE void import_orders(Catalogue &catalogue, long count)
{
    for (long i = 0; i < count; i++) {
        Order order = parse_order("catalogue-product-" + std::to_string(i * 7919 % (count / 8)) + " 3");
        catalogue.add(order);
        if (i % 100 == 0)
            audit(order);
    }
}

} // namespace shop

int main(int argc, char **argv)
{
    long count = 1000 * (argc > 1 ? atol(argv[1]) : 1);
    for (int day = 0; day < 3; day++) {
        shop::Catalogue catalogue;
        std::thread importer([&] {
            pthread_setname_np(pthread_self(), "importer");
            shop::import_orders(catalogue, count);
        });
        shop::import_orders(catalogue, count / 2);
        importer.join();
        KEEP(catalogue.best_sellers().size());
    }
}
