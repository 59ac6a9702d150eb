/* Memory, text and the clock. Memory is never freed: the process lasts for one run. */
#include "util.h"
#include "report.h"

#include <search.h>
#include <stdarg.h>

void *allocate(void *old, size_t size)
{
    void *memory = realloc(old, size);
    if (!memory)
        cut_short("the tracer ran out of memory");
    return memory;
}

/* Adds an item to a set that tfind can search, and returns it. */
void *remember(void *item, void **set, int (*compare)(const void *, const void *))
{
    if (!tsearch(item, set, compare))
        cut_short("the tracer ran out of memory");
    return item;
}

char *format(const char *pattern, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, pattern);
    int length = vasprintf(&text, pattern, arguments);
    va_end(arguments);
    if (length < 0)
        cut_short("the tracer ran out of memory");
    return text;
}

bool starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

bool within(const char *path, const char *directory)
{
    size_t length = strlen(directory);
    return !strncmp(path, directory, length) && (!path[length] || path[length] == '/');
}

long long now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}
