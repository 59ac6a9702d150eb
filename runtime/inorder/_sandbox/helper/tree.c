/* Every path that the run touched, with its signature from before the first access. */
#include "tree.h"
#include "config.h"
#include "jail.h"
#include "report.h"
#include "tracee.h"
#include "util.h"

#include <sys/inotify.h>

#define BUCKETS (1 << 15)
#define WATCHES 2048
/* A watch costs time for each cached entry, so a huge directory is guarded by its ctime. */
#define WATCHABLE_BYTES (256 << 10)
#define EVENTS (IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_ONLYDIR)
#define NANOSECONDS(time) ((time).tv_sec * 1000000000LL + (time).tv_nsec)

struct node *tree;
static struct node *buckets[BUCKETS], *last, *watched[WATCHES + 1];
static long long node_count;
static int inotify, watch_count;

static struct node **bucket(const struct node *parent, const char *name)
{
    uint64_t hash = (uintptr_t)parent;
    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * 0x100000001b3;
    return &buckets[(hash ^ hash >> 32) % BUCKETS];
}

struct node *tree_find(const struct node *parent, const char *name)
{
    struct node *node = *bucket(parent, name);
    while (node && (node->parent != parent || strcmp(node->name, name)))
        node = node->next_in_bucket;
    return node;
}

static struct node *find_or_add(struct node *parent, const char *name)
{
    struct node *node = tree_find(parent, name);
    if (node)
        return node;
    if (++node_count > config.paths)
        cut_short("the paths touched passed their limit of %lld", config.paths);
    node = allocate(NULL, sizeof *node);
    *node = (struct node){.parent = parent, .root = parent->root};
    node->path = format("%s/%s", parent == tree ? "" : parent->path, name);
    node->name = strrchr(node->path, '/') + 1;
    for (size_t i = 0; i < config.root_count; i++)
        if (!strcmp(node->path, config.roots[i].path))
            node->root = &config.roots[i];
    node->next_in_bucket = *bucket(parent, name);
    *bucket(parent, name) = node;
    last = last->next = node;
    return node;
}

const char *view_path(const struct node *node)
{
    return node == tree ? "." : node->path + 1;
}

const char *upper_path(const struct node *node, char into[2 * PATH_MAX])
{
    snprintf(into, 2 * PATH_MAX, "%s%s", node->root->upper, node->path + strlen(node->root->path));
    return into;
}

static int examine(int directory, const char *path, struct statx *status)
{
    if (!statx(directory, path, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT,
               STATX_BASIC_STATS | STATX_BTIME, status))
        return 0;
    if (errno == ENOENT || errno == ENOTDIR)
        return ENOENT;
    if (errno != EACCES)
        incomplete("cannot examine %.1000s: %m", path);
    return EACCES;
}

int tree_view(const struct node *node, struct statx *status)
{
    return examine(jail.view, view_path(node), status);
}

/* Where timestamps are coarse, a second write within one tick leaves the signature as it was. A
 * signature taken after its tick has passed never repeats, so we wait for that. */
static bool waited_for_tick(const struct statx *status)
{
    if ((long long)makedev(status->stx_dev_major, status->stx_dev_minor) == config.fine_device)
        return false;
    long long granule = status->stx_ctime.tv_nsec ? 0 : 2000000000;
    long long early = NANOSECONDS(status->stx_ctime) + granule - now_ns(CLOCK_REALTIME_COARSE);
    if (early < 0 || early > granule + 1000000000)
        return false;
    usleep((useconds_t)(early / 1000 + 1000));
    return true;
}

bool tree_is_real_directory(const struct node *node)
{
    return !node->error && S_ISDIR(node->base.stx_mode) && !(node->flags & OPAQUE);
}

/* An attempt to remove a directory can fail. Only a merged directory shows one link. */
bool tree_was_replaced(const struct node *node, const struct statx *in_view)
{
    bool survived = tree_is_real_directory(node) && S_ISDIR(in_view->stx_mode) &&
                    in_view->stx_nlink == 1;
    return node->flags & REPLACED && !survived;
}

bool is_first_inode(const struct node *node, const struct statx *now)
{
    return !node->error && now->stx_ino == node->base.stx_ino &&
           NANOSECONDS(now->stx_ctime) == NANOSECONDS(node->base.stx_ctime);
}

static void look(struct node *node)
{
    node->flags |= LOOKED;
    if (within(node->path, config.scratch) && strcmp(node->path, config.scratch))
        barrier("the command looked into inorder's scratch folder");
    bool inherited = node->flags & INHERITED;
    if (!inherited && node != tree) {
        if (!tree_is_real_directory(node->parent)) {
            node->error = ENOENT;
            return;
        }
        tree_guard(node->parent);
    }
    for (int attempts = 0;; attempts++) {
        node->error = inherited ? tree_view(node, &node->base)
                                : examine(AT_FDCWD, node->path, &node->base);
        /* A busy directory outside the workspace, such as /tmp, is guarded by its watch. */
        bool shared = S_ISDIR(node->base.stx_mode) && !within(node->path, config.workspace);
        if (node->error || shared || !waited_for_tick(&node->base))
            return;
        if (attempts == 30)
            incomplete("%s keeps changing", node->path);
    }
}

/* The format must agree with versions.py. */
static void report_version(const struct node *node)
{
    const struct statx *s = &node->base;
    char version[256];
    int used = snprintf(version, sizeof version, "%o %u %u %lu %llu", s->stx_mode, s->stx_uid,
                        s->stx_gid, makedev(s->stx_dev_major, s->stx_dev_minor), s->stx_ino);
    if (!S_ISDIR(s->stx_mode))
        snprintf(version + used, sizeof version - (size_t)used, " %u %llu %lld %lld", s->stx_nlink,
                 s->stx_size, NANOSECONDS(s->stx_mtime), NANOSECONDS(s->stx_ctime));
    const char *missing = node->error == ENOENT ? "absent" : "denied";
    report("path", node->path, node->error ? missing : version);
}

/* The layer holds a copy for each name, where promotion will have made them one inode. */
static void join_twins(struct node *node)
{
    unsigned long long device;
    sscanf(node->twins, "%llu %llu %u", &device, &node->base.stx_ino, &node->base.stx_nlink);
    node->base.stx_dev_major = major(device);
    node->base.stx_dev_minor = minor(device);
}

struct node *tree_child(struct node *parent, const char *name)
{
    struct node *node = find_or_add(parent, name);
    if (!(node->flags & LOOKED)) {
        if (node->root)
            tree_check_events(); /* what came before the first look does not spoil it */
        look(node);
        if (node->twins)
            join_twins(node);
        report_version(node);
    }
    return node;
}

void tree_mark_layered(struct node *node, unsigned flags)
{
    if (!(node->flags & (INHERITED | REPLACED))) {
        node->next_layered = node->parent->layered;
        node->parent->layered = node;
    }
    if (flags & REPLACED) {
        if (node->changer) {
            node->contested |= still_in_flight(node->changer, &current_call);
        } else {
            node->changer = allocate(NULL, sizeof *node->changer);
            node->next_unsettled = node->parent->unsettled;
            node->parent->unsettled = node;
        }
        *node->changer = current_call;
    }
    node->flags |= flags;
}

/* Whether the view still shows what the first look saw. */
bool tree_is_clean(const struct node *node)
{
    for (; node; node = node->parent)
        if (node->flags & DIRTY)
            return false;
    return true;
}

/* Absences, directories and listings are compared by value later, so a change that was made and
 * undone while the run could see it must be caught now. */
void tree_guard(struct node *directory)
{
    if (directory->flags & GUARDED)
        return;
    directory->flags |= GUARDED;
    if (watch_count == WATCHES ||
        (directory->base.stx_size > WATCHABLE_BYTES && within(directory->path, config.workspace)))
        return;
    int watch = inotify_add_watch(inotify, directory->path, EVENTS);
    if (watch == watch_count + 1)
        watched[directory->watch = ++watch_count] = directory;
}

static void check_event(const struct inotify_event *event)
{
    if (event->mask & IN_Q_OVERFLOW)
        incomplete("too many files changed during the run");
    if (!event->len || event->wd > watch_count)
        return;
    const struct node *directory = watched[event->wd], *node = tree_find(directory, event->name);
    if (node && node->flags & INHERITED)
        return; /* an ancestor's promotion, which the run's own copy hides */
    if (node && node->flags & LOOKED)
        incomplete("%s changed during the run", node->path);
    if (directory->listing && !(event->mask & IN_ATTRIB))
        incomplete("the listing of %s changed during the run", directory->path);
}

void tree_check_events(void)
{
    _Alignas(struct inotify_event) static char events[1 << 16];
    for (ssize_t size; (size = read(inotify, events, sizeof events)) > 0;) {
        for (char *at = events; at < events + size;) {
            const struct inotify_event *event = (const struct inotify_event *)at;
            check_event(event);
            at += sizeof *event + event->len;
        }
    }
}

static void check_guards(void)
{
    tree_check_events();
    for (const struct node *node = tree; node; node = node->next) {
        struct statx now;
        if (node->flags & GUARDED && !node->watch &&
            (examine(AT_FDCWD, node->path, &now) ||
             NANOSECONDS(now.stx_ctime) != NANOSECONDS(node->base.stx_ctime)))
            incomplete("%s changed during the run", node->path);
    }
}

static struct node *descend(const char *path, struct node *(*step)(struct node *, const char *))
{
    struct node *node = tree;
    char *copy = format("%s", path), *rest = copy;
    for (char *name; (name = strsep(&rest, "/"));)
        if (*name)
            node = step(node, name);
    free(copy);
    return node;
}

void tree_start(void)
{
    inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    last = tree = allocate(NULL, sizeof *tree);
    *tree = (struct node){.path = "/", .name = ""};
    look(tree);
    report_version(tree);
    for (size_t i = 0; i < config.root_count; i++) /* mounting is their first access */
        config.roots[i].node = descend(config.roots[i].path, tree_child);
    for (size_t i = 0; i < config.inherited.count; i++) {
        const char *entry = config.inherited.at[i];
        struct node *node = descend(entry + 1, find_or_add);
        if (*entry != 't' && node->flags & LOOKED)
            barrier("an earlier candidate changed %s, which the sandbox is mounted on", node->path);
        if (*entry == 't')
            node->flags |= LAYER_TIMES;
        else
            tree_mark_layered(node, *entry == 'o' ? INHERITED | OPAQUE : INHERITED);
    }
    for (size_t i = 0; i < config.twins.count; i++)
        descend(strchr(config.twins.at[i], '/'), find_or_add)->twins = config.twins.at[i];
}

void tree_report_times(const struct node *node)
{
    char detail[128];
    snprintf(detail, sizeof detail, "%u %u %u %lld %lld", node->times_seen_by, node->links_seen_by,
             node->links ? node->links : node->base.stx_nlink,
             NANOSECONDS(node->base.stx_mtime), NANOSECONDS(node->base.stx_ctime));
    report("times", node->path, detail);
}

/* A directory comes before its entries, whose paths may by now lead through a symlink. */
static void note_fate(struct node *node)
{
    struct statx now;
    if (node->parent && node->parent->flags & CHILDLESS) {
        node->flags |= GONE | CHILDLESS;
    } else if (node->flags & DIRTY) {
        int error = tree_view(node, &now);
        if (error == EACCES)
            barrier("the command made %s unreachable", node->path);
        node->flags |= error ? GONE | CHILDLESS : S_ISDIR(now.stx_mode) ? 0 : CHILDLESS;
    }
}

void tree_report(void)
{
    check_guards();
    for (struct node *node = tree; node; node = node->next) {
        if (!(node->flags & LOOKED))
            continue;
        note_fate(node);
        if (node->flags & (DIRTY | CHANGED))
            report("touched", node->path, format("%u", node->flags));
        if (node->times_seen_by | node->links_seen_by)
            tree_report_times(node);
    }
}
