/* Files in /proc and /sys. The sandbox has mounts, interfaces and namespaces of its own, so a fact
 * about the machine is read from the host, once, and reported to be validated by its value. */
#include "kernel.h"
#include "config.h"
#include "jail.h"
#include "report.h"
#include "tracee.h"
#include "util.h"

#include <dirent.h>
#include <fnmatch.h>
#include <search.h>
#include <sys/mman.h>

#define MOST_BYTES (4 << 20)
#define COPY_NAME "inorder:"
#define COPY_LINK "/memfd:" COPY_NAME

static void *seen;

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct kernel_file *)a)->path, ((const struct kernel_file *)b)->path);
}

static struct kernel_file *find(const char *path)
{
    struct kernel_file **found = tfind(&(struct kernel_file){.path = path}, &seen, by_path);
    return found ? *found : NULL;
}

static enum treatment treatment_of(const char *path)
{
    if (strstr(path, ".."))
        return BARRED;
    for (size_t i = 0; i < config.readable.count; i++)
        if (!fnmatch(config.readable.at[i] + 1, path, 0))
            return (enum treatment)*config.readable.at[i];
    /* A program that asks which machine this is looks for many files that it does not have. */
    bool of_a_process = within(path, "/proc/self") || within(path, "/proc/1") ||
                        within(path, "/proc/net") || strstr(path, "/./");
    return !of_a_process && access(path, F_OK) && errno == ENOENT ? FACT : BARRED;
}

/* Takes the descriptor. A directory's value is its names, each with a slash after it. */
static void read_value(struct kernel_file *file, int fd)
{
    FILE *value = open_memstream(&file->value, &file->size);
    if (!value)
        cut_short("the tracer ran out of memory");
    DIR *directory = fdopendir(fd);
    if ((file->is_directory = directory)) {
        for (struct dirent *entry; (entry = readdir(directory));)
            if (strcmp(entry->d_name, ".") && strcmp(entry->d_name, ".."))
                fprintf(value, "%s/", entry->d_name);
        closedir(directory);
    } else {
        static char buffer[1 << 16];
        ssize_t size;
        while ((size = read(fd, buffer, sizeof buffer)) > 0 && ftell(value) < MOST_BYTES)
            fwrite(buffer, 1, (size_t)size, value);
        file->read_error = size < 0 ? errno : size ? EFBIG : 0;
        close(fd);
    }
    fclose(value);
}

/* The value must agree with `machine.of_fact`. */
static void take_fact(struct kernel_file *file)
{
    if (file->treatment == IDENTITY) {
        char target[128] = "";
        file->open_error = readlink(file->path, target, sizeof target - 1) < 0 ? errno : 0;
        file->size = strlen(file->value = format("%s", target));
    } else {
        int fd = open(file->path, O_RDONLY | O_NONBLOCK);
        if (fd < 0)
            file->open_error = errno;
        else
            read_value(file, fd);
    }
    int error = file->open_error ? file->open_error : file->read_error;
    if (error)
        report("fact", file->path, format("error %d", error));
    else
        report_bytes("fact", file->path, file->value, file->size);
}

bool is_the_hosts(const struct kernel_file *file)
{
    return file && (file->treatment == FACT || file->treatment == IDENTITY);
}

const struct kernel_file *kernel_file(const char *path)
{
    struct kernel_file *file = find(path);
    if (file)
        return file;
    enum treatment treatment = treatment_of(path);
    if (treatment == BARRED)
        barrier("the command read %s, which has no version", path);
    file = allocate(NULL, sizeof *file);
    *file = (struct kernel_file){.path = format("%s", path), .treatment = treatment};
    remember(file, &seen, by_path);
    report("kernel", path, "");
    if (is_the_hosts(file))
        take_fact(file);
    return file;
}

/* The file that a descriptor is of, or is our copy of, given the descriptor's link in /proc. */
const struct kernel_file *kernel_file_behind(const char *link)
{
    char path[PATH_MAX];
    if (!starts_with(link, COPY_LINK))
        return find(link);
    snprintf(path, sizeof path, "%s", link + strlen(COPY_LINK));
    *strrchr(path, ' ') = '\0'; /* " (deleted)" */
    return find(path);
}

/* The host's own descriptor would give whatever is true later, which is not what we reported. */
static void lend_copy(struct call *call, const struct kernel_file *file, int flags)
{
    char name[PATH_MAX + 16];
    snprintf(name, sizeof name, COPY_NAME "%s", file->path);
    int copy = memfd_create(name, 0);
    if (copy < 0 || write(copy, file->value, file->size) != (ssize_t)file->size)
        incomplete("cannot copy %s: %m", file->path);
    snprintf(name, sizeof name, "/proc/self/fd/%d", copy);
    lend(call, open(name, O_RDONLY | (flags & O_NONBLOCK)), flags & O_CLOEXEC);
    close(copy);
}

static bool sandbox_lists_the_same(const struct kernel_file *file)
{
    struct kernel_file ours = {0};
    read_value(&ours, openat(jail.view, file->path + 1, O_RDONLY | O_DIRECTORY));
    bool same = ours.is_directory && !strcmp(ours.value, file->value);
    free(ours.value);
    return same;
}

/* For a call that we leave to the kernel. What is in /proc/sys/net depends on who looks, and not on
 * which /proc it is, so the tracer cannot see what the sandbox has there. */
void require_in_sandbox(const struct kernel_file *file)
{
    if (file && within(file->path, "/proc/sys/net"))
        barrier("the command used %s, of which the sandbox has its own", file->path);
}

void open_kernel_file(struct call *call, const struct kernel_file *file, int flags)
{
    if (file->treatment == OWN)
        return;
    if ((flags & O_ACCMODE) != O_RDONLY || flags & (O_TRUNC | O_CREAT))
        barrier("the command wrote %s, which belongs to the kernel", file->path);
    if (!is_the_hosts(file))
        return;
    struct stat status;
    if (fstatat(AT_FDCWD, file->path, &status, flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0))
        answer(call, -errno);
    else if (flags & O_DIRECTORY && !S_ISDIR(status.st_mode))
        answer(call, -ENOTDIR);
    else if (S_ISLNK(status.st_mode) && !(flags & O_PATH))
        answer(call, -ELOOP);
    else if (file->is_directory && sandbox_lists_the_same(file))
        require_in_sandbox(file);
    else if (file->is_directory || file->treatment == IDENTITY || file->read_error ||
             flags & O_PATH)
        barrier("the command opened %s, of which the sandbox has its own", file->path);
    else if (file->open_error)
        answer(call, -file->open_error);
    else
        lend_copy(call, file, flags);
}
