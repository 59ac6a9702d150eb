/* Opening and changing files: what is recorded, and where an overlay differs from a real run. */
#include "files.h"
#include "holes.h"
#include "kernel.h"
#include "kinds.h"
#include "limits.h"
#include "links.h"
#include "listing.h"
#include "report.h"
#include "space.h"
#include "tracee.h"
#include "tree.h"
#include "usage.h"
#include "util.h"
#include "walk.h"
#include "writers.h"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

static bool is_foreign(const struct node *node)
{
    return geteuid() && !node->error &&
           (node->base.stx_uid != geteuid() || node->base.stx_gid != getegid());
}

static bool acl_names_others(const char *path, const char *attribute)
{
    struct {
        struct posix_acl_xattr_header header;
        struct posix_acl_xattr_entry entries[64];
    } acl;
    ssize_t size = lgetxattr(path, attribute, &acl, sizeof acl);
    if (size < (ssize_t)sizeof acl.header)
        return size < 0 && errno == ERANGE;
    for (size_t i = 0; i < ((size_t)size - sizeof acl.header) / sizeof *acl.entries; i++)
        if ((acl.entries[i].e_tag == ACL_USER && acl.entries[i].e_id != geteuid()) ||
            (acl.entries[i].e_tag == ACL_GROUP && acl.entries[i].e_id != getegid()))
            return true;
    return false;
}

/* An unprivileged namespace has no ids for other users, so it can neither show nor copy these. */
void require_plain_acl(struct node *node)
{
    if (!geteuid() || node->error || node->flags & ACL_IS_PLAIN)
        return;
    if (acl_names_others(node->path, "system.posix_acl_access") ||
        acl_names_others(node->path, "system.posix_acl_default"))
        barrier("%s has an ACL that names another user or group", node->path);
    node->flags |= ACL_IS_PLAIN;
}

/* A user namespace hides the trusted attributes, and an overlay hides those named like its own. */
void require_visible_attributes(const struct node *node)
{
    static char names[XATTR_LIST_MAX];
    ssize_t size = llistxattr(node->path, names, sizeof names);
    for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1)
        if (starts_with(names + at, "trusted.") || starts_with(names + at, "user.overlay."))
            barrier("the sandbox hides the extended attribute %s of %s", names + at, node->path);
}

/* An unprivileged overlay cannot copy up what belongs to another user or group. */
static void require_copy_up(struct node *node, const struct node *written)
{
    if (!written->root)
        barrier("the command wrote %s, outside the overlays", written->path);
    for (; node != written->root->node; node = node->parent) {
        if (is_foreign(node))
            barrier("the command wrote %s, but %s has another owner", written->path, node->path);
        require_plain_acl(node);
    }
}

/* Answers a write that the real file system refuses, as when Python caches a system module. */
static bool refused(struct call *call, const struct node *node)
{
    if (!tree_is_clean(node) || node->flags & INHERITED || (node->root && !is_foreign(node)) ||
        !access(node->path, W_OK))
        return false;
    if (errno != EACCES && errno != EROFS)
        return false;
    answer(call, -errno);
    return true;
}

static void require_own_copy(struct node *node)
{
    require_copy_up(node, node);
    if (is_foreign(node))
        barrier("the command changed %s, which has another owner", node->path);
}

static void change_inode(const struct place *place, unsigned flags)
{
    struct node *node = place->node;
    require_own_copy(node);
    if (is_shared(place))
        soft_barrier("the command changed %s, which has other hard links", node->path);
    /* Promotion gives the name a new inode, at which no server or reader is waiting. */
    if (!node->error && !IS(REG, *place) && !IS(DIR, *place) && !IS(LNK, *place))
        barrier("the command changed %s, which is a device, socket or FIFO", node->path);
    space_note_write(node);
    /* We see attempts and not their outcomes, so a removal may have failed. */
    if (node->flags & REPLACED && IS(REG, *place) && is_first_inode(node, &place->status))
        node->flags |= IN_PLACE | KEPT;
    node->flags |= DIRTY | flags | (node->flags & REPLACED ? 0 : IN_PLACE);
}

static void change_name(const struct place *place)
{
    struct node *node = place->node;
    if (node->root && node == node->root->node)
        barrier("the command replaced %s, which the sandbox is mounted on", node->path);
    require_copy_up(node->parent, node);
    if (is_foreign(node->parent) && is_foreign(node)) /* the sticky bit depends on owners */
        barrier("the command replaced %s, which has another owner", node->path);
    links_unbind(place);
    if (place->error)
        space_note_write(node);
    if (IS(DIR, *place))
        list(node); /* only an empty directory can go */
    tree_mark_layered(node, DIRTY | REPLACED);
    node->flags &= ~(unsigned)KEPT;
    node->parent->flags |= CHANGED;
}

void read_contents(struct node *node)
{
    if (node->flags & (OPENED | INHERITED) || node->error || !S_ISREG(node->base.stx_mode))
        return;
    node->flags |= OPENED;
    require_no_writer(node);
}

/* A mapping of the real file would not show what is written to the overlay's copy. */
void prepare_write(struct place place)
{
    if (!IS(REG, place))
        return;
    if ((place.node->flags & (OPENED | WRITTEN)) == OPENED && file_is_mapped(place.node))
        soft_barrier("the command wrote %s, which it had mapped into memory", place.node->path);
    if (!geteuid() && place.status.stx_mode & (S_ISUID | S_ISGID)) /* only real root keeps them */
        soft_barrier("the command wrote %s, which is setuid or setgid", place.node->path);
    place.node->flags |= WRITTEN;
}

/* Bash opens /dev/tty like this as it starts, and closes it again. No redirection does. */
static bool is_shells_probe(const struct call *call, int flags)
{
    char program[PATH_MAX];
    return (flags & (O_ACCMODE | O_NONBLOCK)) == (O_RDWR | O_NONBLOCK) &&
           tracee_link(call, "exe", program) && kind_of(program) == 's';
}

static void open_special(const struct call *call, const struct place *place, int flags)
{
    const struct statx *status = &place->status;
    if (place->node->error && !S_ISCHR(status->stx_mode))
        return; /* the run made it */
    unsigned major = status->stx_rdev_major, minor = status->stx_rdev_minor;
    if (S_ISCHR(status->stx_mode) && !place->node->root) {
        if (major == 1 && (minor == 3 || minor == 5 || minor == 7)) /* null, zero, full */
            return;
        if (major == 5 && minor == 0) { /* tty: a session of its own has none */
            if (!is_shells_probe(call, flags))
                report("terminal", place->node->path, "");
            return;
        }
        if (major == 1 && (minor == 8 || minor == 9)) {
            report("kernel", place->node->path, "");
            return;
        }
    }
    barrier("the command opened %s, which is a device, socket or FIFO", place->node->path);
}

void on_open(struct call *call, int directory, uint64_t address, int flags)
{
    char path[PATH_MAX];
    if (!peek_string(call, address, path, sizeof path))
        return;
    bool exclusive = flags & O_CREAT && flags & O_EXCL;
    bool writing = (flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC;
    struct place place = walk(call, directory, path, !(flags & O_NOFOLLOW) && !exclusive);
    if (place.kernel)
        open_kernel_file(call, place.kernel, flags);
    if (!place.node || flags & O_PATH)
        return;
    if (place.error) {
        if (flags & O_CREAT)
            on_create(call, place, false);
    } else if (exclusive || IS(LNK, place)) {
        return;
    } else if (IS(DIR, place)) {
        if ((flags & O_TMPFILE) == O_TMPFILE && !refused(call, place.node)) {
            require_copy_up(place.node, place.node);
            space_note_write(place.node);
        }
    } else if (flags & O_DIRECTORY) {
        return;
    } else if (!IS(REG, place)) {
        open_special(call, &place, flags);
    } else {
        if (writing)
            prepare_write(place);
        read_contents(place.node);
        if (writing && !refused(call, place.node)) {
            require_own_copy(place.node);
            keep_holes(&place);
            change_inode(&place, 0);
        }
    }
}

void on_create(struct call *call, struct place place, bool is_symlink)
{
    if (!place.node || place.error != ENOENT || refused(call, place.node->parent))
        return;
    change_name(&place);
    if (is_symlink)
        relink(call, place.node);
}

static bool is_really_read_only(const struct node *node)
{
    struct statvfs filesystem;
    return !statvfs(node->path, &filesystem) && filesystem.f_flag & ST_RDONLY;
}

void on_remove(struct call *call, struct place place)
{
    /* The kernel would complain of the sandbox's read-only root before it looked for the name. */
    if (place.node && !place.node->root && place.indirect)
        barrier("the command tried to remove %s, outside the overlays", place.node->path);
    if (place.node && !place.node->root && place.error == ENOENT &&
        !is_really_read_only(place.node->parent))
        answer(call, -ENOENT);
    if (!EXISTS(place) || place.node == tree || refused(call, place.node->parent))
        return;
    limits_check_space(); /* this may be the clean-up after an ENOSPC that only we caused */
    change_name(&place);
}

void note_rename(const struct place *from, const struct place *to)
{
    read_contents(from->node);
    if (is_shared(from)) {
        require_own_copy(from->node);
        links_carry(from);
    } else {
        change_inode(from, 0);
    }
    change_name(from);
    change_name(to);
}

static uint64_t real_mount(const struct node *node)
{
    return (node->root ? node->root->node : node)->base.stx_mnt_id;
}

void on_link(struct call *call, struct place from, struct place to)
{
    if (from.kernel || to.kernel)
        barrier("the command made a hard link to a file that belongs to the kernel");
    if (!EXISTS(from) || !to.node || to.error != ENOENT || to.slashed) {
        if (from.node && to.node && !to.node->root)
            barrier("the command wrote %s, outside the overlays", to.node->path);
        if (!from.node) /* it may be a descriptor of a file that has no name yet */
            on_create(call, to, false);
        return;
    }
    if (IS(DIR, from))
        barrier("the command made a hard link to %s, which cannot be copied", from.node->path);
    if (!is_original(&from) && !is_shared(&from)) {
        if (!from.node->error && !(from.node->flags & REPLACED)) /* its copy shows the old inode */
            barrier("the command made a hard link to %s, which it had changed", from.node->path);
        if (from.node->root != to.node->root)
            barrier("the command linked %s into another overlay", from.node->path);
        on_create(call, to, IS(LNK, from));
        return;
    }
    /* Whether another's file may be linked depends on settings, and its copy on powers. */
    if (!IS(REG, from) || is_foreign(from.node) ||
        (call->number == SYS_linkat && call->arg[4] & ~(uint64_t)AT_SYMLINK_FOLLOW))
        barrier("the command made a hard link to %s, which cannot be copied", from.node->path);
    if (to.node->root && real_mount(from.node) != real_mount(to.node)) {
        answer(call, -EXDEV);
        return;
    }
    read_contents(from.node);
    require_copy_up(to.node->parent, to.node);
    on_create(call, to, false);
    if (!call->answered)
        links_add(call, &from, &to);
}

void on_modify(struct place place, unsigned flags)
{
    if (place.error == EPERM)
        barrier("the command changed a file that belongs to the kernel");
    if (!EXISTS(place))
        return;
    read_contents(place.node);
    change_inode(&place, flags);
}

/* The sandbox's read-only root and its overlays' own top directories would answer wrongly. */
void on_access(struct call *call, struct place place, int mode)
{
    if (is_the_hosts(place.kernel))
        answer(call, access(place.kernel->path, mode) ? -errno : 0);
    if (mode & W_OK && EXISTS(place) && !(place.node->flags & (DIRTY | INHERITED)) &&
        !place.node->error && (!place.node->root || tree_is_clean(place.node)))
        answer(call, faccessat(AT_FDCWD, place.node->path, mode, AT_SYMLINK_NOFOLLOW) ? -errno : 0);
}
