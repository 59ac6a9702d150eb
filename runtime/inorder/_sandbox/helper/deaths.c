/* A run's processes can be seen and killed from outside: by `pkill`, or by the kernel when memory
 * is short. A real run, made later, would have lived. So a run is cut short if one of its programs
 * died of a signal that none of them sent. Linux before 6.15 tells us only how the shell ended. */
#include "deaths.h"
#include "report.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#define MOST_WATCHED 512
#define BIT(number) (1ULL << (number))
#define REPORTED (BIT(SIGINT) | BIT(SIGKILL) | BIT(SIGTERM)) /* by an exit code of 128 more */
#define FATAL (REPORTED | BIT(SIGHUP) | BIT(SIGQUIT) | BIT(SIGUSR1) | BIT(SIGUSR2))

struct process_info { /* struct pidfd_info, which older headers lack */
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t status;
};
#define GET_INFO _IOWR(0xFF, 11, struct process_info)
#define INFO_EXIT 8

static int watched[MOST_WATCHED];
static size_t watched_count;
static uint64_t sent, suffered;

static void note_end(int status)
{
    if (WIFSIGNALED(status) && WTERMSIG(status) < 32)
        suffered |= BIT(WTERMSIG(status)) & FATAL;
    else if (WIFEXITED(status) && WEXITSTATUS(status) > 128 && WEXITSTATUS(status) < 160)
        suffered |= BIT(WEXITSTATUS(status) - 128) & REPORTED;
}

static void collect(void)
{
    for (size_t i = watched_count; i--;) {
        struct process_info info = {.mask = INFO_EXIT};
        bool told = !ioctl(watched[i], GET_INFO, &info);
        if (told && !(info.mask & INFO_EXIT))
            continue;
        if (told)
            note_end(info.status);
        close(watched[i]);
        watched[i] = watched[--watched_count];
    }
}

static void watch(pid_t process)
{
    collect();
    int fd = watched_count < MOST_WATCHED ? (int)syscall(SYS_pidfd_open, process, 0) : -1;
    if (fd >= 0)
        watched[watched_count++] = fd;
}

/* A handler often raises its signal again, so one that a process sends itself explains nothing. */
static void note_sent(const struct call *call, pid_t target, int number)
{
    if (number > 0 && number < 32 && BIT(number) & FATAL & ~sent &&
        (target <= 0 || (uint64_t)target != thread_status(call->tid, "NStgid:", 10)))
        sent |= BIT(number);
}

void deaths_note_call(const struct call *call)
{
    switch (call->number) {
    case SYS_execve: case SYS_execveat: watch(call->tid); break;
    case SYS_kill: case SYS_rt_sigqueueinfo:
        note_sent(call, (pid_t)call->arg[0], (int)call->arg[1]);
        break;
    case SYS_pidfd_send_signal: note_sent(call, 0, (int)call->arg[1]); break;
    }
}

void deaths_report(int status)
{
    note_end(status);
    collect();
    if (suffered & ~sent || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL))
        cut_short("the command was killed, perhaps from outside the sandbox");
}
