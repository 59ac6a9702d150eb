/* A run that waits for something outside the sandbox gives up, where a later, real one might see it
 * come. Validation cannot tell: what the run waited for is still missing when its call arrives.
 *
 * So a run is taken to wait if it goes back to what it has looked at, and learns nothing new in
 * between. A wait for what the run itself then supplies is no barrier. */
#include "waits.h"
#include "jail.h"
#include "report.h"
#include "util.h"
#include "watch.h"

#include <dirent.h>
#include <poll.h>

#define PAUSE_TICKS 2   /* fewer can be an accident of sampling */
#define STUCK_TICKS 40  /* after which a call that has come is not kept waiting */
#define BUSY_LOOKS 500
#define BUSY_LOOKS_TIMED 20 /* where a timer may be what ends the loop */
#define BUSY_PATHS 64
#define BUSY_NS 250000000LL
#define PORTS 65536

static unsigned idle;     /* the ticks at which no process wanted a core */
static unsigned stretch = 1; /* counts the files that the run has come upon */
static unsigned paths_in_stretch, busy_looks = BUSY_LOOKS;
static unsigned char ports[PORTS];
static unsigned refusals, idle_at_refusal;

static bool is_on_the_path(const char *folder)
{
    size_t length = strlen(folder);
    for (size_t i = 0; i < config.env.count; i++) {
        const char *list = config.env.at[i];
        if (!starts_with(list, "PATH=") && !starts_with(list, "LD_LIBRARY_PATH="))
            continue;
        for (const char *at = strchr(list, '='); at; at = strchr(at, ':'))
            if (starts_with(++at, folder) && (!at[length] || at[length] == ':'))
                return true;
    }
    return false;
}

/* Programs and their settings are loaded over and over, and nobody waits for them. */
static bool is_software(const struct node *node)
{
    const char *folders[] = {"/usr", "/lib", "/lib64", "/bin", "/sbin", "/etc", "/dev"};
    const char *endings[] = {".py", ".pyc", ".so", ".sh", ".js", ".rb", ".class", ".jar"};
    for (size_t i = 0; i < COUNT(folders); i++)
        if (within(node->path, folders[i]) && !node->root)
            return true;
    const char *ending = strrchr(node->name, '.');
    for (size_t i = 0; ending && !node->error && i < COUNT(endings); i++)
        if (!strcmp(ending, endings[i]))
            return true;
    return is_on_the_path(node->path) || (node->parent && is_on_the_path(node->parent->path));
}

static _Noreturn void gave_up(const char *what)
{
    barrier("the command waited for %s, which only something outside it could supply", what);
}

static bool is_awaited(unsigned ticks)
{
    return ticks >= STUCK_TICKS && !config.nice && !surveying;
}

void waits_note_progress(void)
{
    stretch++;
    paths_in_stretch = 0;
}

void waits_note_timer(void)
{
    busy_looks = BUSY_LOOKS_TIMED;
}

/* complaints.py finds the time limits that other programs report. */
void waits_note_kill(const struct call *call)
{
    char program[PATH_MAX];
    const char *name = tracee_link(call, "exe", program) ? strrchr(program, '/') : NULL;
    if (name && !strcmp(name, "/timeout"))
        soft_barrier("it met a time limit of its own, and the sandbox slows a run down");
}

/* What is at a path in the view. It is 1 if nothing is, and never 0. */
static uint64_t state_of(const struct node *node)
{
    struct statx status;
    if (tree_view(node, &status))
        return 1;
    return (uint64_t)status.stx_ctime.tv_sec * 1000000000 + status.stx_ctime.tv_nsec +
           status.stx_size;
}

/* An outsider may answer what the run wrote or removed in the workspace. Its temporary files are
 * its own affair, and so is a program that it has built. */
static bool may_be_awaited(const struct node *node)
{
    struct statx status;
    if (is_software(node))
        return false;
    if (tree_is_clean(node))
        return true;
    return within(node->path, config.workspace) &&
           (tree_view(node, &status) || !S_ISREG(status.stx_mode) || !(status.stx_mode & S_IXUSR));
}

/* Once it finds what it has itself supplied, any wait there begins anew. */
static void forget_if_changed(struct node *node)
{
    struct looks *looks = &node->looks;
    uint64_t state = state_of(node);
    if (state == looks->state)
        return;
    node->flags &= ~(unsigned)POLLED;
    looks->state = state;
    looks->returns = looks->count = 0;
    looks->first_idle = looks->last_idle = idle;
}

void waits_note_look(struct node *node)
{
    struct looks *looks = &node->looks;
    bool has_paused = looks->stretch == stretch && idle - looks->last_idle >= PAUSE_TICKS;
    bool is_clean = tree_is_clean(node);
    if (!is_clean && (has_paused || node->flags & POLLED))
        forget_if_changed(node);
    if (looks->stretch != stretch) {
        *looks = (struct looks){.stretch = stretch, .first_idle = idle, .last_idle = idle,
                                .since = now_ns(CLOCK_MONOTONIC), .state = looks->state};
        paths_in_stretch += node->root != NULL;
        return;
    }
    if (idle - looks->last_idle >= PAUSE_TICKS) {
        looks->returns++;
        looks->last_idle = idle;
    }
    /* Tests that each sleep may well read the same data, so a file that exists takes longer. */
    bool exists = is_clean ? !node->error && !S_ISDIR(node->base.stx_mode) : looks->state > 1;
    bool busy = is_clean && ++looks->count >= busy_looks && paths_in_stretch <= BUSY_PATHS &&
                now_ns(CLOCK_MONOTONIC) - looks->since > (exists ? 4 : 1) * BUSY_NS;
    if ((looks->returns <= exists && !busy) || !may_be_awaited(node))
        return;
    looks->state = state_of(node);
    node->flags |= POLLED;
    if (is_awaited(idle - looks->first_idle))
        gave_up(node->path);
}

void waits_note_port(unsigned port, enum port_use use)
{
    bool again = use == PORT_REFUSED && ports[port] == 1 << PORT_REFUSED;
    ports[port] |= (unsigned char)(1 << use);
    if (use == PORT_REFUSED && !refusals++)
        idle_at_refusal = idle;
    if (again && is_awaited(idle - idle_at_refusal))
        gave_up(format("port %u", port));
}

static bool read_text(int directory, const char *name, const char *file, char text[512])
{
    char path[NAME_MAX + 16];
    snprintf(path, sizeof path, "%s/%s", name, file);
    int fd = openat(directory, path, O_RDONLY);
    ssize_t size = fd < 0 ? 0 : read(fd, text, 511);
    if (fd >= 0)
        close(fd);
    text[size > 0 ? size : 0] = '\0';
    return size > 0;
}

/* Calls `visit` on each numbered entry of NAME/FOLDER, for as long as it gives true. */
static bool each(int directory, const char *name, const char *folder,
                 bool (*visit)(int, const char *))
{
    char path[NAME_MAX + 16];
    snprintf(path, sizeof path, "%s/%s", name, folder);
    int fd = openat(directory, path, O_RDONLY | O_DIRECTORY);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    bool all = entries;
    for (struct dirent *entry; all && (entry = readdir(entries));)
        if (*entry->d_name >= '0' && *entry->d_name <= '9')
            all = visit(fd, entry->d_name);
    if (entries)
        closedir(entries);
    return all;
}

static bool thread_sleeps(int tasks, const char *thread)
{
    char text[512];
    const char *end = read_text(tasks, thread, "stat", text) ? strrchr(text, ')') : NULL;
    return end && (starts_with(end, ") S") || starts_with(end, ") Z"));
}

static unsigned long long reads;

static bool process_sleeps(int proc, const char *process)
{
    if (!each(proc, process, "task", thread_sleeps))
        return false;
    char text[512];
    const char *count = read_text(proc, process, "io", text) ? strstr(text, "syscr:") : NULL;
    reads += count ? strtoull(count + strlen("syscr:"), NULL, 10) : 0;
    return true;
}

static bool look_at_descriptor(int descriptors, const char *fd)
{
    char path[PATH_MAX] = "", *rest = path;
    struct node *node = readlinkat(descriptors, fd, path, sizeof path - 1) > 0 ? tree : NULL;
    for (char *name; node && (name = strsep(&rest, "/"));)
        if (*name)
            node = tree_find(node, name);
    if (node && node->flags & LOOKED && !node->error && S_ISREG(node->base.stx_mode) &&
        tree_is_clean(node))
        waits_note_look(node);
    return true;
}

static bool look_at_open_files(int proc, const char *process)
{
    each(proc, process, "fd", look_at_descriptor);
    return true;
}

/* A thread also sleeps while its call is in the queue (POLLIN), or has been received and not yet
 * answered (POLLOUT). And one thread may wake another that we have passed, so we look twice. */
static bool all_sleep(void)
{
    for (int look = 0; look < 2; look++) {
        reads = 0;
        if (!each(jail.view, ".", "proc", process_sleeps))
            return false;
    }
    return !poll(&(struct pollfd){jail.listener, POLLIN | POLLOUT, 0}, 1, 0);
}

/* It is called only while the tracer is serving no call. */
void waits_tick(void)
{
    static unsigned long long earlier_reads;
    if (!all_sleep())
        return;
    idle++;
    /* `read` is not traced, and it is all that following a log takes. */
    if (reads != earlier_reads)
        each(jail.view, ".", "proc", look_at_open_files);
    earlier_reads = reads;
}

void waits_report(void)
{
    report("idle", format("%u", idle * TICK_MS), "");
    const char *missing = NULL;
    for (const struct node *node = tree; node; node = node->next)
        if (node->flags & POLLED && may_be_awaited(node) && (!missing || node->error))
            missing = node->path;
    bool persisted = idle > PAUSE_TICKS || refusals >= BUSY_LOOKS_TIMED;
    for (unsigned port = 0; port < PORTS && persisted; port++)
        if (ports[port] && !(ports[port] & 1 << PORT_REACHED))
            missing = format("port %u", port);
    if (missing)
        soft_barrier("the command waited for %s, which only something outside it could supply",
                     missing);
}
