/* Path resolution as the kernel does it, recording each component and symlink on the way. */
#include "walk.h"
#include "jail.h"
#include "kernel.h"
#include "report.h"
#include "tracee.h"
#include "tree.h"
#include "util.h"
#include "waits.h"

#include <ctype.h>

#define SYMLINK_HOPS 40
#define DELETED " (deleted)"

static const struct place nowhere = {.error = ENOENT};

struct walker {
    struct call call;
    struct walker *next;
};

/* We resolve a path before the kernel does. If a symlink on it changes in between, the kernel may
 * reach a file that we never recorded, so the two calls must not overlap. */
static void refuse_overlap(const struct call *earlier, const struct call *call,
                           const struct node *node)
{
    if (still_in_flight(earlier, call))
        incomplete("%s was relinked while another process was following it", node->path);
}

void relink(struct call *call, struct node *node)
{
    for (const struct walker *walker = node->walkers; walker; walker = walker->next)
        refuse_overlap(&walker->call, call, node);
    if (!node->relinker)
        node->relinker = allocate(NULL, sizeof *node->relinker);
    *node->relinker = *call;
}

static void note_walker(struct call *call, struct node *node)
{
    /* Each thread's latest walk is kept. A slot is free once its thread has made another call. */
    struct walker *walker = node->walkers;
    while (walker && walker->call.tid != call->tid && !has_returned(&walker->call))
        walker = walker->next;
    if (!walker) {
        walker = allocate(NULL, sizeof *walker);
        walker->next = node->walkers;
        node->walkers = walker;
    }
    walker->call = *call;
}

static struct place look_at(struct call *call, struct node *node)
{
    refuse_overlap(node->relinker, call, node);
    struct place place = {.node = node, .error = node->error, .status = node->base};
    if (tree_is_clean(node))
        return place;
    if (node->error == EACCES)
        barrier("the command opened a way to %s, which had no version before", node->path);
    place.error = tree_view(node, &place.status);
    return place;
}

static bool is_deleted(const char *path)
{
    size_t length = strlen(path);
    if (length < strlen(DELETED) || strcmp(path + length - strlen(DELETED), DELETED))
        return false;
    return faccessat(jail.view, path + 1, F_OK, AT_SYMLINK_NOFOLLOW) != 0;
}

static struct place in_kernel(const struct kernel_file *file)
{
    return (struct place){.error = EPERM, .kernel = file};
}

/* A deleted file is out of our sight, so nothing may reach its other names through it. */
static struct place deleted_file(const struct call *call, const char *descriptor, char *link)
{
    const struct kernel_file *fact = kernel_file_behind(link);
    if (fact)
        return in_kernel(fact);
    link[strlen(link) - strlen(DELETED)] = '\0';
    struct place place = {.error = ENOENT, .former = tree};
    for (char *name; place.former && (name = strsep(&link, "/"));)
        if (*name && (place.former = tree_find(place.former, name)))
            place.former_root = place.former->root;
    if (place.former && place.former->flags & SHARED)
        barrier("the command used %s, a hard link that it had deleted", place.former->path);
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", call->tid, descriptor);
    if (place.former_root &&
        statx(AT_FDCWD, path, 0, STATX_BASIC_STATS | STATX_BTIME, &place.status))
        place.former_root = NULL;
    return place;
}

static void read_link(struct node *node, char into[PATH_MAX])
{
    bool clean = tree_is_clean(node);
    if (clean && node->target) {
        strcpy(into, node->target);
        return;
    }
    ssize_t length = readlinkat(jail.view, view_path(node), into, PATH_MAX - 1);
    if (length < 0)
        incomplete("%s changed during the run", node->path);
    into[length] = '\0';
    if (clean)
        node->target = format("%s", into);
}

/* The length of a leading "fd/3", "cwd", "exe" or "root" in `text`, or 0. */
static size_t magic_link_length(const char *text)
{
    if (starts_with(text, "fd/") && isdigit((unsigned char)text[3])) {
        size_t length = 3 + strspn(text + 3, "0123456789");
        return length < 16 && (!text[length] || text[length] == '/') ? length : 0;
    }
    return within(text, "cwd") || within(text, "exe") ? 3 : within(text, "root") ? 4 : 0;
}

/* Handles "/proc/REST". If that leads back to a file, gives its path and what remains of REST.
 * Otherwise it gives the place where it ends. */
static bool through_proc(struct call *call, char **rest, bool follow, char target[PATH_MAX],
                         struct place *end)
{
    *end = nowhere;
    char *text = *rest, path[PATH_MAX + 16];
    size_t owner = strcspn(text, "/");
    bool own = within(text, "self") || within(text, "thread-self");
    bool numbered = owner && strspn(text, "0123456789") == owner && !within(text, "1");
    if (numbered) {
        snprintf(path, sizeof path, "proc/%.*s", (int)(owner < 16 ? owner : 16), text);
        if (atoi(text) == 1 || faccessat(jail.view, path, F_OK, 0))
            barrier("the command looked at a process outside the sandbox");
    }
    char *inner = text + owner + strspn(text + owner, "/");
    if ((own || numbered) && starts_with(inner, "task/") && isdigit((unsigned char)inner[5])) {
        inner += 5 + strcspn(inner + 5, "/"); /* a thread's folder is judged as its process's */
        inner += strspn(inner, "/");
        numbered = true;
    }
    size_t length = own || numbered ? magic_link_length(inner) : 0;
    if (!length) {
        snprintf(path, sizeof path, own || numbered ? "/proc/self/%.4000s" : "/proc/%.4000s",
                 own || numbered ? inner : text);
        *end = in_kernel(kernel_file(path));
        return false;
    }
    *rest = inner + length;
    bool followed = follow || **rest;
    if (followed && numbered)
        barrier("the command followed a link of a process that it named by number");
    char link[16];
    snprintf(link, sizeof link, "%.*s", (int)length, inner);
    if (numbered || !tracee_link(call, link, target) || *target != '/')
        return false;
    if (!followed) {
        if (kernel_file_behind(target) && is_deleted(target))
            barrier("the command looked at the descriptor of a file that belongs to the kernel");
        return false;
    }
    if (!is_deleted(target))
        return true;
    if (**rest)
        barrier("the command used a directory that was deleted");
    *end = deleted_file(call, link, target);
    return false;
}

static struct place resolve(struct call *call, struct node *directory, const char *path,
                            bool follow, int hops)
{
    char text[2 * PATH_MAX], target[PATH_MAX], joined[2 * PATH_MAX];
    if (hops > SYMLINK_HOPS)
        return nowhere;
    strcpy(text, path);
    struct place place = look_at(call, *text == '/' ? tree : directory);
    for (char *rest = text;;) {
        if (!*rest)
            return place;
        if (place.error || !S_ISDIR(place.status.stx_mode)) {
            /* "new/" can be made by mkdir or rename. */
            place.slashed = true;
            return place.error == ENOENT && !rest[strspn(rest, "/")] ? place : nowhere;
        }
        rest += strspn(rest, "/");
        if (!*rest)
            return place;
        directory = place.node;
        char name[NAME_MAX + 1];
        size_t length = strcspn(rest, "/");
        if (length > NAME_MAX)
            barrier("the command used a name that is too long");
        *(char *)mempcpy(name, rest, length) = '\0';
        rest += length;

        if (!strcmp(name, ".") || !strcmp(name, "..")) {
            bool open_to_all = (place.status.stx_mode & 0111) == 0111;
            if (!open_to_all && faccessat(jail.view, view_path(directory), X_OK, 0))
                barrier("the command cannot search %s", directory->path);
            place = look_at(call, name[1] && directory->parent ? directory->parent : directory);
            place.indirect = true;
            continue;
        }
        if (directory == tree && !strcmp(name, "sys")) {
            snprintf(joined, sizeof joined, "/sys%.4000s", rest);
            return in_kernel(kernel_file(joined));
        }
        if (directory == tree && !strcmp(name, "proc")) {
            rest += strspn(rest, "/");
            if (!through_proc(call, &rest, follow, target, &place))
                return place;
        } else {
            struct node *node = tree_find(directory, name);
            bool is_new = !node || !(node->flags & LOOKED);
            if (is_new)
                node = tree_child(directory, name);
            if (is_new && !node->error)
                waits_note_progress();
            if (node->error || S_ISREG(node->base.stx_mode))
                waits_note_look(node);
            place = look_at(call, node);
            if (node->root)
                note_walker(call, node);
            if (!IS(LNK, place) || (!follow && !*rest))
                continue;
            read_link(node, target);
        }
        if (snprintf(joined, sizeof joined, "%s%s", target, rest) >= (int)sizeof joined)
            barrier("the command used a path that is too long");
        place = resolve(call, directory, joined, follow, hops + 1);
        place.indirect |= !rest[strspn(rest, "/")];
        return place;
    }
}

static const char *link_to(int fd)
{
    static char name[24];
    snprintf(name, sizeof name, "fd/%d", fd);
    return fd == AT_FDCWD ? "cwd" : name;
}

static bool path_of(struct call *call, int fd, char into[PATH_MAX])
{
    return tracee_link(call, link_to(fd), into) && *into == '/';
}

/* We reach a descriptor or a working directory from the root, where the kernel starts at it. */
static void require_reachable(const char *path)
{
    if (path[1] && faccessat(jail.view, path + 1, F_OK, AT_SYMLINK_NOFOLLOW) && errno == EACCES)
        barrier("the command used %s, which cannot be reached from the root", path);
}

struct place walk_fd(struct call *call, int fd)
{
    char path[PATH_MAX];
    if (!path_of(call, fd, path))
        return nowhere;
    if (is_deleted(path))
        return deleted_file(call, link_to(fd), path);
    if (!strcmp(path, "/proc") && call->number == SYS_getdents64)
        barrier("the command listed the processes");
    if (within(path, "/proc") || within(path, "/sys"))
        return kernel_file_behind(path) ? in_kernel(kernel_file_behind(path)) : nowhere;
    struct place place = resolve(call, tree, path, false, 0);
    if (!EXISTS(place))
        require_reachable(path);
    /* Another process may be renaming something onto that path, but not onto the descriptor. */
    if (EXISTS(place) && fd != AT_FDCWD && place.node->flags & DIRTY) {
        snprintf(path, sizeof path, "/proc/%d/fd/%d", call->tid, fd);
        if (statx(AT_FDCWD, path, 0, STATX_BASIC_STATS | STATX_BTIME, &place.status))
            return nowhere;
    }
    return place;
}

struct place walk(struct call *call, int directory, const char *path, bool follow)
{
    if (*path == '/')
        return resolve(call, tree, path, follow, 0);
    char start[PATH_MAX], whole[2 * PATH_MAX];
    if (!*path || !path_of(call, directory, start))
        return nowhere;
    if (is_deleted(start))
        barrier("the command used a directory that was deleted");
    snprintf(whole, sizeof whole, "%s/%s", start, path);
    struct place place = resolve(call, tree, whole, follow, 0);
    if (!place.node || place.error == EACCES)
        require_reachable(start);
    return place;
}

struct place walk_argument(struct call *call, int directory, uint64_t address, int at_flags)
{
    char path[PATH_MAX] = "";
    if (address && !peek_string(call, address, path, sizeof path))
        return nowhere;
    if (!*path && at_flags & AT_EMPTY_PATH)
        return walk_fd(call, directory);
    return walk(call, directory, path, !(at_flags & AT_SYMLINK_NOFOLLOW));
}
