// Work for clang++: the load is compiling this file, not running it.
#include <iostream>
#include <map>
#include <regex>

int main()
{
    std::regex r("a+");
    std::map<std::string, int> m;
    m["a"] = std::regex_match("aa", r);
    std::cout << m.size();
}
