/* The stat family. An overlay shows its own device, gives merged directories one link and other
 * users' files to "nobody", so the tracer answers these calls with what a real run would see. */
#include "status.h"
#include "jail.h"
#include "kernel.h"
#include "kinds.h"
#include "links.h"
#include "report.h"
#include "times.h"
#include "tracee.h"
#include "tree.h"
#include "walk.h"

#define TIMES (STATX_MTIME | STATX_CTIME)
#define UNSTABLE (TIMES | STATX_BTIME | STATX_INO | STATX_BLOCKS)

static bool is_directory(int at, const char *path)
{
    struct stat status;
    return !fstatat(at, path, &status, AT_SYMLINK_NOFOLLOW) && S_ISDIR(status.st_mode);
}

/* The link count before the run's own writes: the real one, corrected by inherited entries. */
static unsigned starting_links(struct node *node)
{
    if (node->links)
        return node->links;
    struct stat real = {.st_nlink = 2};
    bool merged = tree_is_real_directory(node);
    if (merged && !(node->flags & (INHERITED | LAYER_TIMES)))
        return node->links = node->base.stx_nlink;
    if (merged && lstat(node->path, &real))
        incomplete("%s changed during the run", node->path);
    node->links = (unsigned)real.st_nlink;
    for (struct node *child = node->layered; child; child = child->next_layered) {
        if (!(child->flags & INHERITED) || real.st_nlink == 1) /* as btrfs always says */
            continue;
        tree_child(node, child->name);
        node->links += !child->error && S_ISDIR(child->base.stx_mode);
        node->links -= merged && is_directory(AT_FDCWD, child->path);
    }
    return node->links;
}

static unsigned current_links(struct node *node)
{
    unsigned links = starting_links(node);
    if (links == 1)
        return links;
    /* A child is looked at again only until the call that changed it is over. */
    for (struct node **at = &node->unsettled, *child; (child = *at);) {
        bool settled = !child->contested && !still_in_flight(child->changer, &current_call);
        int adds = is_directory(jail.view, view_path(child)) -
                   (!child->error && S_ISDIR(child->base.stx_mode));
        node->new_links += adds - child->counted;
        child->counted = adds;
        if (settled) {
            free(child->changer);
            child->changer = NULL;
            *at = child->next_unsettled;
        } else {
            at = &child->next_unsettled;
        }
    }
    return links + (unsigned)node->new_links;
}

static void set_device(struct statx *status, const struct root *root)
{
    status->stx_dev_major = root->node->base.stx_dev_major;
    status->stx_dev_minor = root->node->base.stx_dev_minor;
    status->stx_mnt_id = root->node->base.stx_mnt_id;
}

static void correct(struct node *node, struct statx *status)
{
    if (tree_is_clean(node) && tree_view(node, status)) /* otherwise the walk has just looked */
        incomplete("%s changed during the run", node->path);
    set_device(status, node->root);
    if (node->error || node->flags & OPAQUE || tree_was_replaced(node, status))
        return;
    status->stx_ino = node->base.stx_ino;
    status->stx_btime = node->base.stx_btime;
    struct stat real;
    if (S_ISDIR(status->stx_mode) && !lstat(node->path, &real)) {
        status->stx_ino = real.st_ino;
        status->stx_size = (uint64_t)real.st_size;
        status->stx_blocks = (uint64_t)real.st_blocks;
        status->stx_nlink = current_links(node);
        if (!(node->flags & (ATTRIBUTES | INHERITED))) {
            status->stx_uid = node->base.stx_uid;
            status->stx_gid = node->base.stx_gid;
        }
    }
}

/* Removing a name from an overlay leaves the real file beneath it with its link. */
static void correct_deleted(struct place *place)
{
    struct statx *status = &place->status;
    set_device(status, place->former_root);
    if (S_ISDIR(status->stx_mode) || (place->former && is_first_inode(place->former, status)))
        status->stx_nlink = 0;
}

/* Notes which kind of program saw what a promotion will not keep, or a directory's times. */
static void note_observer(struct call *call, struct node *node, const struct statx *layered,
                          const unsigned *mask)
{
    bool directory = !node->error && S_ISDIR(node->base.stx_mode);
    if (!layered && !directory && !(mask && *mask & STATX_ATIME))
        return;
    /* Once an unknown program has seen these times, only one that shows them can matter more. */
    if (!layered && node->times_seen_by & KIND('u') &&
        !(kinds_executed & (KIND('f') | KIND('m') | KIND('o'))))
        return;
    char kind = program_kind(call);
    if (kind == 'm') { /* ls and stat ask for just the fields that they print */
        if (mask && *mask & STATX_ATIME)
            barrier("the command asked when %s was last read", node->path);
        unsigned shown = mask ? *mask & (UNSTABLE | (directory ? STATX_NLINK | STATX_SIZE : 0)) : 0;
        if (!shown)
            return;
        if (shown == STATX_INO)
            kind = 'i';
    }
    if (layered) {
        static unsigned reported;
        if (!(reported & KIND(kind)))
            report("unstable", node->path, (char[]){kind, '\0'});
        reported |= KIND(kind);
        if (kind != 'b' && kind != 'r')
            times_note_seen(call, node, layered);
    }
    if (directory)
        starting_links(node);
    if (directory && node->flags & (CHANGED | TIMES_SET)) {
        node->links_seen_by |= KIND(kind);
    } else if (directory && !(node->times_seen_by & KIND(kind))) {
        node->times_seen_by |= KIND(kind);
        tree_report_times(node); /* at once, so that a doomed run can be given up early */
    }
}

static struct stat as_stat(const struct statx *s)
{
    return (struct stat){
        .st_dev = makedev(s->stx_dev_major, s->stx_dev_minor),
        .st_rdev = makedev(s->stx_rdev_major, s->stx_rdev_minor),
        .st_ino = s->stx_ino,
        .st_nlink = s->stx_nlink,
        .st_mode = s->stx_mode,
        .st_uid = s->stx_uid,
        .st_gid = s->stx_gid,
        .st_size = (off_t)s->stx_size,
        .st_blksize = s->stx_blksize,
        .st_blocks = (blkcnt_t)s->stx_blocks,
        .st_atim = {s->stx_atime.tv_sec, s->stx_atime.tv_nsec},
        .st_mtim = {s->stx_mtime.tv_sec, s->stx_mtime.tv_nsec},
        .st_ctim = {s->stx_ctime.tv_sec, s->stx_ctime.tv_nsec},
    };
}

static void answer_status(struct call *call, const struct statx *status, uint64_t buffer, bool old)
{
    struct stat plain = as_stat(status);
    bool written = old ? poke(call, buffer, &plain, sizeof plain)
                       : poke(call, buffer, status, sizeof *status);
    answer(call, written ? 0 : -EFAULT);
}

void on_stat(struct call *call, int directory, uint64_t path, int flags, uint64_t buffer,
             const unsigned *statx_mask)
{
    struct place place = walk_argument(call, directory, path, flags);
    struct statx status;
    if (is_the_hosts(place.kernel)) {
        if (statx(AT_FDCWD, place.kernel->path, flags & AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS,
                  &status))
            answer(call, -errno);
        else
            answer_status(call, &status, buffer, !statx_mask);
    }
    if (place.former_root) {
        correct_deleted(&place);
        answer_status(call, &place.status, buffer, !statx_mask);
    }
    if (!EXISTS(place)) {
        /* The times of a pipe or of a file in /proc are readings of the clock. */
        if (!place.node && statx_mask && *statx_mask & (UNSTABLE | STATX_ATIME) &&
            program_kind(call) == 'm')
            report("kernel", "a file without a path", "");
        return;
    }
    struct node *node = place.node;
    bool layered = node->error || node->flags & (DIRTY | INHERITED | CHANGED | LAYER_TIMES);
    status = layered ? place.status : node->base;
    if (links_correct(&place, &status)) {
        layered = true;
        if (node->root)
            set_device(&status, node->root);
    } else if (layered) {
        correct(node, &status);
    }
    note_observer(call, node, layered ? &status : NULL, statx_mask);
    answer_status(call, &status, buffer, !statx_mask);
}
