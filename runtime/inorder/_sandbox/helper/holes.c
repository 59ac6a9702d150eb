/* An overlay's copy-up fills a file's small holes, as in Go's counters. So the tracer has the copy
 * made just before the command opens the file to write, and punches them again. */
#include "holes.h"
#include "jail.h"
#include "links.h"
#include "report.h"

#define MOST_HOLES 1024

static bool punch_like(int copy, int real, off_t size)
{
    off_t hole = lseek(real, 0, SEEK_HOLE);
    for (int count = 0; hole >= 0 && hole < size && count < MOST_HOLES; count++) {
        off_t data = lseek(real, hole, SEEK_DATA);
        bool is_last = data < 0;
        /* Only whole blocks are freed, so the last hole is punched past the end. */
        off_t end = is_last ? size + (1 << 16) : data;
        if ((is_last && errno != ENXIO) ||
            fallocate(copy, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, hole, end - hole))
            return false;
        hole = is_last ? size : lseek(real, data, SEEK_HOLE);
    }
    return hole == size;
}

/* Reports the file if its copy then has the real one's holes, and takes the same space. */
void keep_holes(const struct place *place)
{
    const struct node *node = place->node;
    const struct statx *status = &place->status;
    if (status->stx_blocks * 512 >= status->stx_size || status->stx_mode & (S_ISUID | S_ISGID) ||
        !node->root || node->flags & (DIRTY | INHERITED) || !is_original(place) || is_shared(place))
        return;
    int flags = O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    int real = open(node->path, O_RDONLY | flags);
    int copy = real < 0 ? -1 : openat(jail.view, view_path(node), O_WRONLY | flags);
    struct stat original, before, after;
    if (copy >= 0 && !fstat(real, &original) && !fstat(copy, &before)) {
        bool punched = punch_like(copy, real, original.st_size);
        if (futimens(copy, (struct timespec[]){before.st_atim, before.st_mtim}))
            cut_short("cannot keep the times of %s: %m", node->path);
        if (punched && !fstat(copy, &after) && after.st_blocks == original.st_blocks)
            report("holes", node->path, "");
    }
    if (copy >= 0)
        close(copy);
    if (real >= 0)
        close(real);
}
