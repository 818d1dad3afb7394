/* Two routes share all their code, and a label tells their costs apart. Link it with -lsonde. */
#include <sonde.h>
#include <stdlib.h>

int main(void)
{
    for (int request = 0; request < 400; request++) {
        sonde_label_set("route", request % 4 ? "/search" : "/login");
        void *volatile reply = malloc(1000);
        free(reply);
        sonde_label_set("route", NULL);
    }
    return 0;
}
