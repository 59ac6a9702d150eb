/* Process ids. The sandbox numbers its own from the tracer's upwards, and sees no others. */
#include "processes.h"
#include "jail.h"
#include "report.h"
#include "signals.h"

#include <signal.h>

static bool is_in_sandbox(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "proc/%lld", llabs(pid));
    return pid != 1 && pid != -1 && !faccessat(jail.view, path, F_OK, 0);
}

void require_own_process(pid_t pid)
{
    if (pid && !is_in_sandbox(pid))
        barrier("the command aimed at process %d, which is outside the sandbox", pid);
}

static ino_t namespace_of(pid_t pid)
{
    char path[48];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%lld/ns/pid", llabs(pid));
    return stat(path, &status) ? 0 : status.st_ino;
}

/* Whether no process or group outside has this id. Signal 0 only asks. */
static bool is_unused_outside(pid_t pid)
{
    if (llabs(pid) <= 1)
        return false;
    if (kill(pid, 0))
        return errno == ESRCH;
    ino_t theirs = namespace_of(pid);
    return theirs && theirs == namespace_of(jail.init);
}

/* Test runners signal a child or its group after it has ended, which fails as it would outside. */
void on_kill(struct call *call, pid_t pid, int number)
{
    if (!is_in_sandbox(pid) && is_unused_outside(pid))
        report("kernel", "the process table", "");
    else
        require_own_process(pid);
    expect_signal_at(call, pid, number);
}

/* A program takes a parent of 1 to mean that it is an orphan. It is told the tracer's id. */
void on_getppid(struct call *call)
{
    if (!syscall(SYS_tgkill, jail.shell, call->tid, 0)) /* it is a thread of the first process */
        answer(call, getpid());
}
