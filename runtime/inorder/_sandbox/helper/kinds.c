/* Which kind of program made a call. */
#include "kinds.h"
#include "config.h"
#include "tracee.h"
#include "util.h"

unsigned kinds_executed;

/* The kinds are explained in policy.py. */
char kind_of(const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    for (size_t i = 0; i < config.programs.count; i++)
        if (!strcmp(config.programs.at[i] + 1, name))
            return *config.programs.at[i];
    return 'u';
}

char program_kind(const struct call *call)
{
    char path[PATH_MAX];
    if (!tracee_link(call, "exe", path) || !(within(path, "/usr") || within(path, "/bin")))
        return 'u';
    return kind_of(path);
}
