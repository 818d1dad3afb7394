/* One function whose two lines allocate through different functions of the C library. */
#include <stdlib.h>
#include <string.h>

char *volatile text = "text";

int main(void)
{
    for (int i = 0; i < 700; i++)
        free(text = strdup("first")); /* 700 here */
    for (int i = 0; i < 300; i++)
        free(text = strndup("second", (size_t)i)); /* 300 here */
    return 0;
}
