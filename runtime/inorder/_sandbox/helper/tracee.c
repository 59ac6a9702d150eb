/* Looking into a process that is stopped in a system call. */
#include "tracee.h"
#include "jail.h"
#include "report.h"
#include "util.h"

#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

#define PAGE 4096
#define THREAD_SLOTS 4096

void answer(struct call *call, long result)
{
    call->answered = true;
    call->result = result;
}

/* Answers a call with a descriptor of ours, which it takes. */
void lend(struct call *call, int fd, bool close_on_exec)
{
    struct seccomp_notif_addfd order = {
        .id = call->id, .srcfd = (unsigned)fd, .newfd_flags = close_on_exec ? O_CLOEXEC : 0};
    int theirs = ioctl(jail.listener, SECCOMP_IOCTL_NOTIF_ADDFD, &order);
    if (theirs < 0 && errno != EMFILE && errno != ENOENT && errno != ESRCH)
        incomplete("cannot give a descriptor to a process: %m");
    answer(call, theirs < 0 ? -errno : theirs);
    close(fd);
}

/* A bad address fails in the kernel too, and a dead process does nothing more. */
static bool transferred(ssize_t done, size_t size)
{
    if (done < 0 && errno != EFAULT && errno != ESRCH)
        incomplete("cannot reach the memory of a process: %m");
    return done == (ssize_t)size;
}

bool peek(const struct call *call, uint64_t address, void *into, size_t size)
{
    struct iovec ours = {into, size}, theirs = {(void *)address, size};
    return transferred(process_vm_readv(call->tid, &ours, 1, &theirs, 1, 0), size);
}

bool poke(const struct call *call, uint64_t address, const void *from, size_t size)
{
    struct iovec ours = {(void *)from, size}, theirs = {(void *)address, size};
    return transferred(process_vm_writev(call->tid, &ours, 1, &theirs, 1, 0), size);
}

bool peek_string(const struct call *call, uint64_t address, char *into, size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t piece = PAGE - (address + done) % PAGE;
        if (!done && piece > 256)
            piece = 256;
        if (piece > size - done)
            piece = size - done;
        if (!peek(call, address + done, into + done, piece))
            return false;
        if (memchr(into + done, '\0', piece))
            return true;
        done += piece;
    }
    return false;
}

/* A thread's folder in /proc is kept open. It fails once the thread is gone, even if another has
 * its number by then, so a failure is tried again on a fresh one. */
static ssize_t read_proc_link(pid_t tid, const char *name, char into[PATH_MAX])
{
    static struct {
        pid_t tid;
        int fd;
    } folders[16];
    size_t slot = (size_t)tid % COUNT(folders);
    ssize_t length;
    if (folders[slot].tid == tid &&
        (length = readlinkat(folders[slot].fd, name, into, PATH_MAX)) >= 0)
        return length;
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", tid);
    int fd = open(path, O_PATH | O_DIRECTORY);
    if (fd < 0)
        return -1;
    if (folders[slot].tid)
        close(folders[slot].fd);
    folders[slot].tid = tid;
    folders[slot].fd = fd;
    return readlinkat(fd, name, into, PATH_MAX);
}

/* Reads a link such as "cwd" or "fd/3". Returns false if there is none. */
bool tracee_link(const struct call *call, const char *name, char into[PATH_MAX])
{
    ssize_t length = read_proc_link(call->tid, name, into);
    if (length < 0 && (errno == ENOENT || errno == ESRCH))
        return false;
    if (length < 0 || length == PATH_MAX)
        incomplete("cannot tell what a process has as its %s", name);
    into[length] = '\0';
    return true;
}

/* The last number on a line of a thread's status, or 0 once the thread is gone. */
uint64_t thread_status(pid_t tid, const char *label, int base)
{
    char path[32], *line = NULL;
    size_t room = 0;
    uint64_t value = 0;
    snprintf(path, sizeof path, "/proc/%d/status", tid);
    FILE *status = fopen(path, "r");
    if (!status)
        return 0;
    while (getline(&line, &room, status) > 0)
        if (starts_with(line, label))
            value = strtoull(strrchr(line, '\t'), NULL, base);
    free(line);
    fclose(status);
    return value;
}

/* Returns a duplicate of the process's descriptor, which shares its offset. */
int tracee_fd(const struct call *call, int fd)
{
    int process = (int)syscall(SYS_pidfd_open, call->tid, 0);
    if (process < 0)
        process = (int)syscall(SYS_pidfd_open, thread_status(call->tid, "Tgid:", 10), 0);
    int copy = (int)syscall(SYS_pidfd_getfd, process, fd, 0);
    if (copy < 0)
        incomplete("cannot reach a descriptor of a process: %m");
    close(process);
    return copy;
}

static struct {
    pid_t tid;
    uint64_t id;
} latest[THREAD_SLOTS];

struct call current_call;

void call_begins(const struct call *call)
{
    current_call = *call;
    latest[call->tid % THREAD_SLOTS].tid = call->tid;
    latest[call->tid % THREAD_SLOTS].id = call->id;
}

bool has_returned(const struct call *call)
{
    int slot = call->tid % THREAD_SLOTS;
    return latest[slot].tid == call->tid && latest[slot].id != call->id;
}

/* Whether the kernel may yet be carrying out a call that we let continue. */
bool still_in_flight(const struct call *earlier, const struct call *current)
{
    if (!earlier || earlier->tid == current->tid || has_returned(earlier))
        return false;
    char path[32], state[32] = "";
    snprintf(path, sizeof path, "/proc/%d/syscall", earlier->tid);
    int fd = open(path, O_RDONLY);
    ssize_t length = fd < 0 ? -1 : read(fd, state, sizeof state - 1);
    bool ended = length < 0 && (errno == ENOENT || errno == ESRCH);
    if (fd >= 0)
        close(fd);
    return !ended && (length <= 0 || starts_with(state, "running") ||
                      atoi(state) == earlier->number);
}
