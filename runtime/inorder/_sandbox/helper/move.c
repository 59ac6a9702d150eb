/* Renaming. An overlay refuses with EXDEV to rename a directory that was there before the run, so
 * the tracer moves it entry by entry, while no other traced call can see it half done. */
#include "move.h"
#include "files.h"
#include "jail.h"
#include "kinds.h"
#include "links.h"
#include "report.h"
#include "tracee.h"
#include "tree.h"
#include "usage.h"
#include "util.h"
#include "walk.h"

#include <dirent.h>
#include <sys/xattr.h>

#define MOST_ENTRIES 10000
#define MOST_BYTES (64LL << 20)

struct move {
    const struct node *top;
    long long entries, bytes;
};

static void check(bool done, const struct move *move)
{
    if (!done)
        barrier("the command renamed the directory %s, which cannot be copied: %m",
                move->top->path);
}

static struct place view_of(struct node *node)
{
    struct place place = {.node = node};
    place.error = tree_view(node, &place.status);
    return place;
}

/* A new directory takes its parent's default ACL, which one that is moved there does not. */
static void make_bare_directory(const struct move *move, const char *path)
{
    check(!mkdirat(jail.view, path, 0700), move);
    int made = openat(jail.view, path, O_RDONLY | O_DIRECTORY);
    check(made >= 0, move);
    fremovexattr(made, "system.posix_acl_access");
    fremovexattr(made, "system.posix_acl_default");
    close(made);
}

static void move_entry(struct move *move, struct place from, struct place to);

static void move_entries(struct move *move, struct node *from, struct node *to)
{
    DIR *directory = fdopendir(openat(jail.view, view_path(from), O_RDONLY | O_DIRECTORY));
    check(directory, move);
    char names[1024];
    errno = ENOTSUP;
    check(!flistxattr(dirfd(directory), names, sizeof names), move);
    for (struct dirent *entry; (entry = readdir(directory));)
        if (strcmp(entry->d_name, ".") && strcmp(entry->d_name, ".."))
            move_entry(move, view_of(tree_child(from, entry->d_name)),
                       view_of(tree_child(to, entry->d_name)));
    closedir(directory);
}

static void move_entry(struct move *move, struct place from, struct place to)
{
    const struct statx *status = &from.status;
    errno = from.error ? from.error : EFBIG;
    check(!from.error && ++move->entries <= MOST_ENTRIES &&
              (move->bytes += (long long)status->stx_size) <= MOST_BYTES,
          move);
    note_rename(&from, &to);
    const char *source = view_path(from.node), *target = view_path(to.node);
    if (!IS(DIR, from)) {
        check(!renameat(jail.view, source, jail.view, target), move);
        return;
    }
    make_bare_directory(move, target);
    move_entries(move, from.node, to.node);
    struct timespec times[] = {{status->stx_atime.tv_sec, status->stx_atime.tv_nsec},
                               {status->stx_mtime.tv_sec, status->stx_mtime.tv_nsec}};
    to.node->flags |= ATTRIBUTES | TIMES_SET;
    if (!from.node->error && S_ISDIR(from.node->base.stx_mode)) {
        from.node->times_seen_by |= KIND('o'); /* they live on at the new place */
        report("lock", from.node->path, "flock-exclusive"); /* an outsider's would not */
    }
    check(!fchownat(jail.view, target, status->stx_uid, status->stx_gid, 0) &&
              !fchmodat(jail.view, target, status->stx_mode & 07777, 0) &&
              !utimensat(jail.view, target, times, 0) && !unlinkat(jail.view, source, AT_REMOVEDIR),
          move);
}

static void move_directory(struct call *call, struct place from, struct place to)
{
    struct move move = {.top = from.node};
    if (within(to.node->path, from.node->path) || (EXISTS(to) && !IS(DIR, to)))
        return; /* the kernel refuses these before the overlay is asked */
    errno = EEXIST;
    check(to.error, &move);
    if (directory_is_in_use(from.node)) /* it would be left with the deleted original */
        barrier("the command renamed the directory %s, which it is using", from.node->path);
    relink(call, from.node);
    relink(call, to.node);
    move_entry(&move, from, to);
    answer(call, 0);
}

static bool may_change(const struct node *directory)
{
    return !faccessat(jail.view, view_path(directory), W_OK | X_OK, 0);
}

/* Compilers make their output in a temporary folder and then rename it. Where the two overlays are
 * really one mount, we move a plain file of the run's own by copying it, if nothing could tell. */
static bool moved_across(struct call *call, struct place from, struct place to, unsigned flags)
{
    const struct root *a = from.node->root, *b = to.node->root;
    bool free_or_file = to.error == ENOENT ? !to.slashed : IS(REG, to) && !flags && !to.indirect;
    if (!a || !b || a->node->base.stx_mnt_id != b->node->base.stx_mnt_id || !IS(REG, from) ||
        from.indirect || !free_or_file || from.node->error != ENOENT ||
        from.status.stx_nlink != 1 || is_shared(&from) || !may_change(from.node->parent) ||
        !may_change(to.node->parent) || file_is_in_use(from.node))
        return false;
    const char *source = view_path(from.node), *target = view_path(to.node);
    int original = openat(jail.view, source, O_RDONLY);
    bool plain = original >= 0 && !has_attributes(original);
    if (plain) {
        note_rename(&from, &to);
        int copy = EXISTS(to) && unlinkat(jail.view, target, 0)
                       ? -1
                       : openat(jail.view, target, O_WRONLY | O_CREAT | O_EXCL, 0600);
        if (copy < 0 || !copy_into(copy, original, &from.status) || unlinkat(jail.view, source, 0))
            incomplete("cannot move %s to another overlay: %m", from.node->path);
        close(copy);
        answer(call, 0);
    }
    close(original);
    return plain;
}

void on_rename(struct call *call, struct place from, struct place to, unsigned flags)
{
    if (flags & ~(unsigned)RENAME_NOREPLACE)
        barrier("the command exchanged two files");
    if (!from.node || !to.node)
        return;
    /* The kernel looks at the mounts before it looks for the names. */
    if (from.node->root != to.node->root) {
        if (moved_across(call, from, to, flags))
            return;
        barrier("the command moved %s to another overlay", from.node->path);
    }
    if (!from.node->root)
        barrier("the command moved %s, outside the overlays", from.node->path);
    if (!EXISTS(from) || to.error == EACCES || from.indirect || to.indirect ||
        from.node == to.node || (flags && EXISTS(to)))
        return; /* the kernel will change nothing */
    if (are_twins(&from, &to)) { /* nor here, but the overlay may take them for two files */
        answer(call, 0);
        return;
    }
    if (IS(DIR, from) && !from.node->error && S_ISDIR(from.node->base.stx_mode)) {
        move_directory(call, from, to);
        return;
    }
    note_rename(&from, &to);
    if (!IS(REG, from) || IS(LNK, to))
        relink(call, to.node);
}
