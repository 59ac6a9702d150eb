/* What the run's own processes are using, for the changes that an overlay would hide from them. */
#include "usage.h"
#include "jail.h"
#include "report.h"
#include "util.h"

#include <dirent.h>

static bool any_process(bool (*test)(int process, const char *path), const char *path)
{
    DIR *proc = fdopendir(openat(jail.view, "proc", O_RDONLY | O_DIRECTORY));
    if (!proc)
        incomplete("cannot list the run's processes: %m");
    bool found = false;
    for (struct dirent *entry; !found && (entry = readdir(proc));) {
        if (atoi(entry->d_name) <= 1)
            continue;
        int process = openat(dirfd(proc), entry->d_name, O_PATH | O_DIRECTORY);
        if (process >= 0) { /* otherwise it has ended */
            found = test(process, path);
            close(process);
        }
    }
    closedir(proc);
    return found;
}

static bool leads_into(int at, const char *link, const char *directory)
{
    char target[PATH_MAX] = "";
    struct stat status;
    return readlinkat(at, link, target, sizeof target - 1) > 0 && within(target, directory) &&
           !fstatat(at, link, &status, 0) && S_ISDIR(status.st_mode);
}

static bool stands_in(int process, const char *directory)
{
    if (leads_into(process, "cwd", directory))
        return true;
    DIR *descriptors = fdopendir(openat(process, "fd", O_RDONLY | O_DIRECTORY));
    if (!descriptors)
        return false;
    bool found = false;
    for (struct dirent *entry; !found && (entry = readdir(descriptors));)
        found = leads_into(dirfd(descriptors), entry->d_name, directory);
    closedir(descriptors);
    return found;
}

static bool has_mapped(int process, const char *path)
{
    FILE *maps = fdopen(openat(process, "maps", O_RDONLY), "r");
    if (!maps)
        return false;
    bool found = false;
    for (char line[2 * PATH_MAX]; !found && fgets(line, sizeof line, maps);) {
        line[strcspn(line, "\n")] = '\0';
        const char *file = strchr(line, '/');
        found = file && !strcmp(file, path);
    }
    fclose(maps);
    return found;
}

bool directory_is_in_use(const struct node *directory)
{
    return any_process(stands_in, directory->path);
}

static bool has_open(int process, const char *path)
{
    DIR *descriptors = fdopendir(openat(process, "fd", O_RDONLY | O_DIRECTORY));
    bool found = has_mapped(process, path);
    for (struct dirent *entry; descriptors && !found && (entry = readdir(descriptors));) {
        char target[PATH_MAX] = "";
        found = readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1) > 0 &&
                !strcmp(target, path);
    }
    if (descriptors)
        closedir(descriptors);
    return found;
}

bool file_is_in_use(const struct node *file)
{
    return any_process(has_open, file->path);
}

bool file_is_mapped(const struct node *file)
{
    return any_process(has_mapped, file->path);
}
