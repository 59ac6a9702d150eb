/* A write through a shared mapping that is dirty already changes no timestamp, so a file that an
 * outside process can write in that way has no version. */
#include "writers.h"
#include "report.h"
#include "util.h"

#include <dirent.h>
#include <linux/magic.h>
#include <sys/vfs.h>

/* Pages are written back within a minute, except in memory file systems. */
#define DIRTY_PAGE_SECONDS 300

static struct mapping {
    unsigned long long inode;
    char *path;
} *mappings;
static size_t mapping_count;

static void add_mappings(int proc, const char *process)
{
    char line[2 * PATH_MAX];
    snprintf(line, sizeof line, "%s/maps", process);
    FILE *maps = fdopen(openat(proc, line, O_RDONLY), "r");
    if (!maps)
        return;
    while (fgets(line, sizeof line, maps)) {
        const char *rights = strchr(line, ' '), *path = strchr(line, '/');
        unsigned long long inode;
        if (!rights || !path || rights[2] != 'w' || rights[4] != 's' ||
            sscanf(rights, "%*s %*s %*s %llu", &inode) != 1)
            continue;
        mappings = allocate(mappings, (mapping_count + 1) * sizeof *mappings);
        mappings[mapping_count++] =
            (struct mapping){inode, format("%.*s", (int)strcspn(path, "\n"), path)};
    }
    fclose(maps);
}

/* A mapping that is younger than our list changed the file's ctime with its first write. */
static bool is_mapped_for_writing(const struct node *node)
{
    static time_t listed;
    if (!listed || node->base.stx_ctime.tv_sec >= listed) {
        listed = time(NULL);
        DIR *proc = opendir("/proc");
        if (!proc)
            incomplete("cannot list the processes: %m");
        while (mapping_count)
            free(mappings[--mapping_count].path);
        for (struct dirent *entry; (entry = readdir(proc));)
            if (atoi(entry->d_name) > 0)
                add_mappings(dirfd(proc), entry->d_name);
        closedir(proc);
    }
    for (size_t i = 0; i < mapping_count; i++)
        if (mappings[i].inode == node->base.stx_ino || !strcmp(mappings[i].path, node->path))
            return true;
    return false;
}

/* The kernel refuses a read lease while anyone has the file open for writing. */
static void require_lease(const struct node *node)
{
    int fd = open(node->path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
    if (fd < 0)
        return;
    int denial = fcntl(fd, F_SETLEASE, F_RDLCK) ? errno : 0;
    if (denial == EAGAIN)
        soft_barrier("another process has %s open for writing", node->path);
    else if (denial && (denial != EACCES || node->base.stx_uid == geteuid())) /* owners may ask */
        barrier("no file lease can be had on %s, to tell if it is open for writing", node->path);
    close(fd);
}

void require_no_writer(const struct node *node)
{
    struct statfs filesystem;
    long type = node->base.stx_dev_major || statfs(node->path, &filesystem) ? 0 : filesystem.f_type;
    if (time(NULL) - node->base.stx_ctime.tv_sec <= DIRTY_PAGE_SECONDS || type == TMPFS_MAGIC ||
        type == RAMFS_MAGIC)
        require_lease(node);
    /* On overlayfs a mapping holds the file beneath, of which the lease knows nothing. */
    if (type == OVERLAYFS_SUPER_MAGIC && is_mapped_for_writing(node))
        barrier("another process has %s open for writing, as a mapping", node->path);
}
