/* Locks. On an overlay the run's processes see each other's, but outsiders and the run do not. So
 * a lock on a file that was there before is reported, and validation takes the real one. */
#include "locks.h"
#include "links.h"
#include "report.h"
#include "tracee.h"
#include "util.h"
#include "walk.h"

#include <search.h>
#include <sys/file.h>

static int by_text(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* A database takes its locks thousands of times. */
static bool is_repeated(const struct call *call, const char *mode)
{
    static void *seen;
    char name[24], link[PATH_MAX], key[PATH_MAX + 32];
    snprintf(name, sizeof name, "fd/%d", (int)call->arg[0]);
    if (!tracee_link(call, name, link))
        return false;
    snprintf(key, sizeof key, "%s:%s", mode, link);
    if (tfind(key, &seen, by_text))
        return true;
    if (!surveying) /* where a refused call must be refused again */
        remember(format("%s", key), &seen, by_text);
    return false;
}

static void note_lock(struct call *call, const char *family, bool exclusive)
{
    char mode[24];
    snprintf(mode, sizeof mode, "%s-%s", family, exclusive ? "exclusive" : "shared");
    if (!has_link_groups() && is_repeated(call, mode))
        return;
    struct place place = walk_fd(call, (int)call->arg[0]);
    struct node *node = place.node ? place.node : place.former;
    if (place.kernel)
        barrier("the command locked %s, outside the overlays", place.kernel->path);
    if (!node)
        return;
    if (!node->root) /* this would be the real lock, taken for a call that may never come */
        barrier("the command locked %s, outside the overlays", node->path);
    if (is_shared(&place)) /* the overlay has a lock for each name */
        soft_barrier("the command locked %s, which has other hard links", node->path);
    if (!node->error)
        report("lock", node->path, mode);
}

void on_flock(struct call *call)
{
    if (call->arg[1] & (LOCK_SH | LOCK_EX))
        note_lock(call, "flock", call->arg[1] & LOCK_EX);
}

/* Asking who holds a lock counts like taking it: the answer was that no outsider does. */
void on_record_lock(struct call *call)
{
    struct flock lock;
    int command = (int)call->arg[1];
    if (peek(call, call->arg[2], &lock, sizeof lock) &&
        (lock.l_type != F_UNLCK || command == F_GETLK || command == F_OFD_GETLK))
        note_lock(call, "fcntl", lock.l_type != F_RDLCK);
}
