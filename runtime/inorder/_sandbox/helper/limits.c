/* The limits on a run. They are watched, not imposed: a command that met an rlimit would give a
 * result that no real run gives, so one that goes too far is cut short instead. */
#include "limits.h"
#include "config.h"
#include "jail.h"
#include "report.h"
#include "util.h"

#include <dirent.h>
#include <ftw.h>
#include <sys/statvfs.h>

#define RESERVE_BYTES (16LL << 20)
#define RESERVE_INODES 64
#define TICKS_PER_DISK_WALK 20

int real_niceness;
static long long started, free_at_start, kills_at_start, output, disk;

static long long free_space(void)
{
    struct statvfs space;
    if (statvfs(config.scratch, &space))
        cut_short("the scratch folder is gone: %m");
    long long bytes = (long long)(space.f_bavail * space.f_frsize);
    if (bytes < RESERVE_BYTES || (space.f_files && space.f_favail < RESERVE_INODES))
        cut_short("the disk that holds %s is full", config.scratch);
    return bytes;
}

static long long kills_for_memory(void)
{
    char text[1 << 14];
    int fd = open("/proc/vmstat", O_RDONLY);
    size_t used = 0;
    for (ssize_t size; (size = read(fd, text + used, sizeof text - 1 - used)) > 0;)
        used += (size_t)size;
    close(fd);
    text[used] = '\0';
    const char *count = strstr(text, "\noom_kill ");
    return count ? atoll(count + strlen("\noom_kill ")) : 0;
}

/* The sandbox's processes are the kernel's first victims, and a shell carries on without one. */
void limits_check_kills(void)
{
    if (kills_for_memory() != kills_at_start)
        cut_short("the machine ran out of memory");
}

void limits_start(void)
{
    kills_at_start = kills_for_memory();
    started = now_ns(CLOCK_MONOTONIC);
    free_at_start = free_space();
}

void limits_check_space(void)
{
    free_space();
}

/* Returns false at the end of the stream. */
bool pump(int from, int to)
{
    static char buffer[1 << 16];
    ssize_t size = read(from, buffer, sizeof buffer);
    if (size <= 0)
        return false;
    if ((output += size) > config.output)
        cut_short("the output passed its limit of %lld bytes", config.output);
    if (write(to, buffer, (size_t)size) != size)
        cut_short("cannot keep the output: %m");
    return true;
}

static int add_size(const char *path, const struct stat *status, int type, struct FTW *where)
{
    (void)path, (void)where;
    if (type != FTW_NS)
        disk += status->st_blocks * 512;
    return 0;
}

static void check_disk(void)
{
    static unsigned ticks;
    long long lost = free_at_start - free_space();
    if (++ticks % TICKS_PER_DISK_WALK && lost <= config.disk)
        return;
    disk = 0;
    for (size_t i = 0; i < config.root_count; i++)
        nftw(config.roots[i].upper, add_size, 16, FTW_PHYS);
    /* The walk misses deleted files that are still open. The margin is for other writers. */
    if (disk > config.disk || lost > 2 * config.disk + (1LL << 30))
        cut_short("the files written passed their limit of %lld bytes", config.disk);
}

static long long resident_bytes(int proc, const char *pid)
{
    char path[NAME_MAX + 8], text[128] = "";
    long long pages = 0;
    snprintf(path, sizeof path, "%s/statm", pid);
    int fd = openat(proc, path, O_RDONLY);
    if (fd < 0)
        return 0;
    if (read(fd, text, sizeof text - 1) > 0)
        sscanf(text, "%*d %lld", &pages);
    close(fd);
    return pages * getpagesize();
}

static void check_processes(void)
{
    DIR *proc = fdopendir(openat(jail.view, "proc", O_RDONLY | O_DIRECTORY));
    if (!proc)
        cut_short("cannot count the processes: %m");
    long long count = 0, memory = 0;
    for (struct dirent *entry; (entry = readdir(proc));) {
        if (atoi(entry->d_name) <= 1)
            continue;
        if (++count > config.processes)
            cut_short("the processes passed their limit of %lld", config.processes);
        if ((memory += resident_bytes(dirfd(proc), entry->d_name)) > config.memory)
            cut_short("the memory passed its limit of %lld bytes", config.memory);
    }
    closedir(proc);
}

/* Where the kernel schedules each session as a group, only the group's niceness counts. A user may
 * set one ten times a second, so a refused change is tried again at each tick. */
static pid_t session;
static bool niceness_is_due;

static void set_group_niceness(void)
{
    if (!niceness_is_due || !session)
        return;
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/autogroup", session);
    int fd = open(path, O_WRONLY);
    niceness_is_due = fd >= 0 && dprintf(fd, "%lld", config.nice) < 0 && errno == EAGAIN;
    close(fd);
}

void priority_start(pid_t shell)
{
    session = shell;
    niceness_is_due = config.nice;
    set_group_niceness();
}

void priority_restore(void)
{
    niceness_is_due |= config.nice != 0;
    config.nice = 0;
    set_group_niceness();
}

void limits_check(void)
{
    set_group_niceness();
    if ((now_ns(CLOCK_MONOTONIC) - started) / 1000000 > config.milliseconds)
        cut_short("the time passed its limit of %g s", (double)config.milliseconds / 1000);
    check_processes();
    check_disk();
}
