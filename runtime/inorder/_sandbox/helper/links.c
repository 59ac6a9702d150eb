/* Hard links to files that were there before the run. An overlay's copy-up would part a name from
 * its twins, so such a file is never changed: only its names are. A name that the run gives it is a
 * stand-in, a copy in the upper layer that promotion replaces by a link to the real inode. Links
 * among the run's own files need none of this, since the upper layer has real ones. */
#include "links.h"
#include "config.h"
#include "jail.h"
#include "report.h"
#include "tracee.h"
#include "tree.h"
#include "util.h"
#include "walk.h"

#include <search.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>

/* The names of one inode, once the run has tried to change any of them. */
struct group {
    uint64_t device, inode;
    struct node *origin;     /* a name that it had at the start */
    struct member *members;  /* the names from the start that the run may have unbound */
    struct stand_in *copies;
    struct statx_timestamp changed;
    struct group *next;
};

struct member {
    struct node *node;
    struct member *next;
};

/* A rename of its directory moves a stand-in unseen, so it is known by its inode. A link of ours,
 * the pin, keeps that number from being used again, and tells how many names it has. */
struct stand_in {
    uint64_t inode;
    char *pin;
    struct group *group;
    struct stand_in *next;
};

static struct group *groups;
static void *groups_by_inode, *stand_ins;

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int by_identity(const void *left, const void *right)
{
    const struct group *a = left, *b = right;
    return a->inode == b->inode ? compare(a->device, b->device) : compare(a->inode, b->inode);
}

static int by_inode(const void *a, const void *b)
{
    return compare(((const struct stand_in *)a)->inode, ((const struct stand_in *)b)->inode);
}

static struct group identity_of(struct node *node)
{
    const struct statx *s = &node->base;
    return (struct group){makedev(s->stx_dev_major, s->stx_dev_minor), s->stx_ino, .origin = node};
}

bool has_link_groups(void)
{
    return groups;
}

static bool in_upper(const struct node *node, struct stat *status)
{
    char path[2 * PATH_MAX];
    return node->root && !lstat(upper_path(node, path), status);
}

/* Whether the name is still bound to the file that it had at the start, which is unchanged. */
bool is_original(const struct place *place)
{
    const struct node *node = place->node;
    if (!EXISTS(*place) || node->error || S_ISDIR(node->base.stx_mode) || IS(DIR, *place))
        return false;
    struct stat upper;
    return !(node->flags & DIRTY) || (!(node->flags & INHERITED) && !in_upper(node, &upper));
}

static struct stand_in *stand_in_at(const struct place *place)
{
    struct stat upper;
    if (!stand_ins || !IS(REG, *place) || !in_upper(place->node, &upper))
        return NULL;
    struct stand_in key = {.inode = upper.st_ino}, **found = tfind(&key, &stand_ins, by_inode);
    return found ? *found : NULL;
}

static struct group *group_of(const struct place *place)
{
    if (!groups)
        return NULL;
    if (!is_original(place)) {
        const struct stand_in *stand_in = stand_in_at(place);
        return stand_in ? stand_in->group : NULL;
    }
    struct group key = identity_of(place->node);
    struct group **found = tfind(&key, &groups_by_inode, by_identity);
    return found ? *found : NULL;
}

/* Whether a change to this file would have to show under another name, or in the real inode. */
bool is_shared(const struct place *place)
{
    if (!EXISTS(*place))
        return false;
    bool shared = group_of(place) || (place->node->base.stx_nlink > 1 && is_original(place));
    if (shared)
        place->node->flags |= SHARED;
    return shared;
}

bool are_twins(const struct place *a, const struct place *b)
{
    if (!is_shared(a) || !is_shared(b))
        return false;
    if (group_of(a) || group_of(b))
        return group_of(a) == group_of(b);
    struct group first = identity_of(a->node), second = identity_of(b->node);
    return !by_identity(&first, &second);
}

static struct group *change_group(const struct place *place)
{
    struct group *group = group_of(place);
    if (!group) {
        group = allocate(NULL, sizeof *group);
        *group = identity_of(place->node);
        group->next = groups;
        groups = remember(group, &groups_by_inode, by_identity);
    }
    long long now = now_ns(CLOCK_REALTIME_COARSE);
    group->changed = (struct statx_timestamp){now / 1000000000, now % 1000000000, 0};
    place->node->flags |= SHARED;
    return group;
}

static void pin(struct node *node, struct group *group)
{
    static unsigned count;
    char path[2 * PATH_MAX];
    struct stat status;
    struct stand_in *made = allocate(NULL, sizeof *made);
    char *name = format("%s/pin-%u", config.layer, count++);
    if (link(upper_path(node, path), name) || lstat(name, &status))
        incomplete("cannot keep track of the hard link %s: %m", node->path);
    *made = (struct stand_in){status.st_ino, name, group, group->copies};
    group->copies = remember(made, &stand_ins, by_inode);
    node->flags |= SHARED;
}

/* The run is about to try to bind this name to something else, or to nothing. */
void links_unbind(const struct place *place)
{
    if (!is_shared(place))
        return;
    struct node *node = place->node;
    struct group *group = change_group(place);
    if (!is_original(place) || node->flags & UNBOUND)
        return;
    struct member *member = allocate(NULL, sizeof *member);
    *member = (struct member){node, group->members};
    group->members = member;
    node->flags |= UNBOUND;
    if (node->flags & INHERITED && IS(REG, *place))
        pin(node, group); /* it is a copy already, and the attempt may fail */
}

/* The run is about to rename this name of a shared inode, so it becomes a stand-in. */
void links_carry(const struct place *place)
{
    struct node *node = place->node;
    if (!IS(REG, *place))
        barrier("the command moved %s, a hard link to what is not a regular file", node->path);
    links_unbind(place);
    if (!is_original(place) || node->flags & INHERITED)
        return;
    struct group *group = group_of(place);
    if (fchmodat(jail.view, view_path(node), place->status.stx_mode & 07777, 0)) /* copies it up */
        incomplete("cannot copy the hard link %s: %m", node->path);
    pin(node, group);
}

bool has_attributes(int fd)
{
    char names[4096];
    ssize_t size = flistxattr(fd, names, sizeof names);
    for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1)
        if (strcmp(names + at, "security.selinux"))
            return true;
    return size < 0 && errno == ERANGE;
}

bool copy_into(int copy, int source, const struct statx *status)
{
    ssize_t copied;
    while ((copied = sendfile(copy, source, NULL, 1 << 30)) > 0) {}
    struct timespec times[] = {{status->stx_atime.tv_sec, status->stx_atime.tv_nsec},
                               {status->stx_mtime.tv_sec, status->stx_mtime.tv_nsec}};
    fremovexattr(copy, "system.posix_acl_access"); /* a link takes none from its directory */
    return !copied && !fchown(copy, status->stx_uid, status->stx_gid) &&
           !fchmod(copy, status->stx_mode & 07777) && !futimens(copy, times);
}

/* Carries out a link from an original or a stand-in to a free name. */
void links_add(struct call *call, const struct place *from, const struct place *to)
{
    struct group *group = change_group(from);
    if (!is_original(from) && from->node->root == to->node->root)
        return; /* the kernel gives the stand-in another name */
    int source = openat(jail.view, view_path(from->node), O_RDONLY | O_NONBLOCK);
    if (source < 0 || has_attributes(source)) {
        close(source);
        barrier("the command made a hard link to %s, which cannot be copied", from->node->path);
    }
    int copy = openat(jail.view, view_path(to->node), O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (copy < 0 && errno == EACCES) {
        answer(call, -EACCES);
    } else if (copy >= 0 && copy_into(copy, source, &from->status)) {
        pin(to->node, group);
        answer(call, 0);
    } else {
        incomplete("cannot copy the hard link %s: %m", from->node->path);
    }
    close(copy);
    close(source);
}

static unsigned count_links(const struct group *group)
{
    unsigned links = group->origin->base.stx_nlink;
    for (const struct member *member = group->members; member; member = member->next) {
        struct place place = {.node = member->node};
        place.error = tree_view(member->node, &place.status);
        links -= !is_original(&place);
    }
    struct stat status;
    for (const struct stand_in *copy = group->copies; copy; copy = copy->next)
        links += lstat(copy->pin, &status) ? 0 : (unsigned)status.st_nlink - 1;
    return links;
}

/* Gives what stat says of a shared inode, but for the device. Returns false for any other. */
bool links_correct(const struct place *place, struct statx *status)
{
    const struct group *group = group_of(place);
    if (group) {
        *status = group->origin->base;
        status->stx_nlink = count_links(group);
        status->stx_ctime = group->changed;
    } else if (place->node->flags & INHERITED && is_shared(place)) {
        *status = place->node->base;
    } else {
        return false;
    }
    return true;
}

void links_report(void)
{
    for (const struct group *group = groups; group; group = group->next) {
        report("group", group->origin->path, format("%u", count_links(group)));
        for (const struct stand_in *copy = group->copies; copy; copy = copy->next)
            report("stand-in", group->origin->path, format("%lu", copy->inode));
    }
}
