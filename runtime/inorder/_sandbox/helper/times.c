/* Which modification times a program may know, because it asked for them or gave them. timing.py
 * never moves such a time. */
#include "times.h"
#include "report.h"
#include "util.h"

static void program_of(const struct call *call, char into[PATH_MAX])
{
    if (!tracee_link(call, "exe", into))
        strcpy(into, "unknown");
}

void times_note_seen(const struct call *call, struct node *node, const struct statx *status)
{
    if (node->root && node == node->root->node && !within(node->path, config.workspace))
        return; /* everybody changes /tmp and $HOME, so their times are readings of the clock */
    char program[PATH_MAX], detail[PATH_MAX + 32];
    program_of(call, program);
    uint64_t mtime = (uint64_t)status->stx_mtime.tv_sec * 1000000000 + status->stx_mtime.tv_nsec;
    snprintf(detail, sizeof detail, "%c %lld %s", S_ISDIR(status->stx_mode) ? 'd' : 'f',
             (long long)mtime, program);
    if (node->seen && !strcmp(node->seen, detail))
        return;
    free(node->seen);
    node->seen = format("%s", detail);
    report("seen", node->path, detail);
}

void times_note_set(const struct call *call)
{
    /* Two pairs of a second and its fraction, or for utime two seconds. The mtime comes last. */
    int64_t words[4] = {0};
    bool whole = call->number == SYS_utime;
    uint64_t address = call->arg[call->number == SYS_utimensat ? 2 : 1];
    if (!address || !peek(call, address, words, whole ? sizeof words / 2 : sizeof words) ||
        words[3] == UTIME_NOW || words[3] == UTIME_OMIT)
        return;
    char program[PATH_MAX], second[24];
    program_of(call, program);
    snprintf(second, sizeof second, "%lld", (long long)words[whole ? 1 : 2]);
    report("set", second, program);
}
