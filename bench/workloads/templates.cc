// Work for the compiler: the load is compiling this file, not running it.
#include <map>
#include <regex>
#include <string>

std::map<std::string, int> count_words(const std::string &text)
{
    static const std::regex word("\\w+");
    std::map<std::string, int> counts;
    for (std::sregex_iterator match(text.begin(), text.end(), word), end; match != end; ++match)
        counts[match->str()]++;
    return counts;
}
