#include "base/embedded.h"

#include "base/text.h"

const struct embedded_file *embedded_find(const struct embedded_file *files, const char *name)
{
    for (; files->name; files++)
        if (text_equal(files->name, name))
            return files;
    return NULL;
}
