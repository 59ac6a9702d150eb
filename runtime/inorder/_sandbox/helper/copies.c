/* copy_file_range. From outside an overlay into one it fails with EXDEV, even where both files are
 * really on one file system, so there the tracer makes the copy. */
#include "copies.h"
#include "report.h"
#include "tracee.h"
#include "walk.h"

#define MOST_BYTES 0x7ffff000 /* that the kernel moves in one call */

struct end {
    int fd;
    uint64_t pointer; /* to the offset, or 0 if the descriptor has it */
    off_t offset;
};

static bool open_end(const struct call *call, int argument, int barred_mode, struct end *end)
{
    *end = (struct end){tracee_fd(call, (int)call->arg[argument]), call->arg[argument + 1], 0};
    int flags = fcntl(end->fd, F_GETFL);
    if (flags & O_PATH || (flags & O_ACCMODE) == barred_mode || (argument && flags & O_APPEND))
        return false;
    if (end->pointer)
        return peek(call, end->pointer, &end->offset, sizeof end->offset) && end->offset >= 0;
    return (end->offset = lseek(end->fd, 0, SEEK_CUR)) >= 0;
}

static void advance(const struct call *call, struct end *end, off_t distance)
{
    end->offset += distance;
    if (end->pointer)
        poke(call, end->pointer, &end->offset, sizeof end->offset);
    else
        lseek(end->fd, end->offset, SEEK_SET);
}

static off_t copy(const struct end *from, const struct end *to, size_t size)
{
    static char buffer[1 << 18];
    off_t done = 0;
    for (ssize_t got; size; size -= (size_t)got, done += got) {
        got = pread(from->fd, buffer, size < sizeof buffer ? size : sizeof buffer,
                    from->offset + done);
        if (!got)
            break;
        if (got < 0 || pwrite(to->fd, buffer, (size_t)got, to->offset + done) != got)
            cut_short("cannot copy a file for the command: %m");
    }
    return done;
}

static const struct node *real_node(const struct node *node)
{
    return node->root ? node->root->node : node;
}

void on_copy_range(struct call *call)
{
    if ((int)call->arg[0] < 0 || (int)call->arg[2] < 0 || call->arg[5])
        return;
    struct place source = walk_fd(call, (int)call->arg[0]);
    if (!IS(REG, source) || source.node->root)
        return;
    struct place target = walk_fd(call, (int)call->arg[2]);
    const struct node *name = target.node ? target.node : target.former;
    if (!name || (target.node && !IS(REG, target)))
        return; /* it is a pipe, a device or memory, and the kernel's answer is the real one */
    const struct statx *a = &source.node->base, *b = &real_node(name)->base;
    if (a->stx_dev_major != b->stx_dev_major || a->stx_dev_minor != b->stx_dev_minor)
        return; /* EXDEV is right */
    struct end from, to;
    bool readable = open_end(call, 0, O_WRONLY, &from), writable = open_end(call, 2, O_RDONLY, &to);
    if (readable && writable) {
        off_t done = copy(&from, &to, call->arg[4] < MOST_BYTES ? call->arg[4] : MOST_BYTES);
        advance(call, &from, done);
        advance(call, &to, done);
        answer(call, done);
    }
    close(from.fd);
    close(to.fd);
}
