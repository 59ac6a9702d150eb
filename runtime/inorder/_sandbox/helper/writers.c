/* A write through a shared mapping changes no timestamp if its page is dirty already. Such a file
 * has no version, until the page is cleaned. A file lease would tell if there is a writer, but
 * another program's non-blocking `open` fails for as long as we hold one. */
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

/* Starting to write pages back protects them, so the next write to one changes the timestamps.
 * SEEK_DATA takes the inode's lock, and so outlasts a `write` that changed them before we looked. */
static void make_writes_show(const struct node *node, bool has_disk)
{
    int fd = open(node->path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
    if (fd < 0)
        return;
    lseek(fd, 0, SEEK_DATA);
    unsigned start = SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE;
    if (has_disk && sync_file_range(fd, 0, 0, start))
        incomplete("cannot tell if %s is being written: %m", node->path);
    close(fd);
}

void require_no_writer(const struct node *node)
{
    struct statfs filesystem;
    long type = node->base.stx_dev_major || statfs(node->path, &filesystem) ? 0 : filesystem.f_type;
    bool has_disk = !type || type == BTRFS_SUPER_MAGIC;
    if (time(NULL) - node->base.stx_ctime.tv_sec <= DIRTY_PAGE_SECONDS)
        make_writes_show(node, has_disk);
    if (!has_disk && is_mapped_for_writing(node))
        soft_barrier("another process has %s open for writing, as a mapping", node->path);
}
