// Counts the long words of a made-up text. It is slow because is_stop_word() takes its list by value, and so copies it
// for every word.
#include <cstdio>
#include <map>
#include <string>
#include <vector>

using Words = std::vector<std::string>;

static Words make_words(int count, int different)
{
    Words words;
    for (int i = 0; i < count; i++)
        words.push_back("a-rather-long-word-" + std::to_string(i % different));
    return words;
}

static bool is_stop_word(const std::string &word, Words stop_words)
{
    for (const std::string &stop_word : stop_words)
        if (word == stop_word)
            return true;
    return false;
}

static size_t count_words(const Words &text, const Words &stop_words)
{
    std::map<std::string, int> counts;
    for (const std::string &word : text)
        if (!is_stop_word(word, stop_words))
            counts[word]++;
    return counts.size();
}

int main()
{
    Words text = make_words(100000, 5000);
    Words stop_words = make_words(100, 100);
    std::printf("%zu different words\n", count_words(text, stop_words));
}
