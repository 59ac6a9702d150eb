/* inorder-helper runs one command in a sandbox and reports all that the command looked at.
 *
 * The helper itself is the tracer. It stays outside the namespaces, so it sees the real file
 * system with the user's real credentials, and reaches the sandbox's view through `jail.view`.
 * It reads its configuration from stdin and writes its report to stdout, both as NUL-ended fields.
 *
 * A file calls and includes only those that come after it here, as a test checks:
 *
 *   the loop       main calls
 *   the handlers   network interfaces facilities processes signals locks programs
 *   for files      copies move files holes status listing
 *   the notes      times space deaths
 *   what is known  links usage writers walk waits kernel tree kinds tracee
 *   the sandbox    watch limits jail filter
 *   the ground     config util report base
 */
#include "calls.h"
#include "config.h"
#include "deaths.h"
#include "interfaces.h"
#include "jail.h"
#include "limits.h"
#include "links.h"
#include "report.h"
#include "signals.h"
#include "space.h"
#include "tracee.h"
#include "tree.h"
#include "util.h"
#include "waits.h"
#include "watch.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* Held while a call is served. In between, the watching thread may use what is known. */
static pthread_mutex_t serving = PTHREAD_MUTEX_INITIALIZER;

/* A run that is spoilt ends now, so that no call waits for it. */
static void between_calls(void)
{
    if (pthread_mutex_trylock(&serving))
        return;
    tree_check_events();
    waits_tick();
    pthread_mutex_unlock(&serving);
}

static _Noreturn void on_sentinel(const struct call *call)
{
    int status = (int)call->arg[0];
    watch_pause();
    if (call->arg[1])
        soft_barrier("the command left a process running");
    deaths_report(status);
    fcntl(jail.out, F_SETFL, O_NONBLOCK); /* in a survey, such a process may hold the pipes */
    fcntl(jail.err, F_SETFL, O_NONBLOCK);
    while (pump(jail.out, (int)config.out)) {}
    while (pump(jail.err, (int)config.err)) {}
    signals_report();
    limits_check_space();
    limits_check_kills();
    space_report();
    waits_report();
    interfaces_report();
    links_report();
    tree_report();
    int code = WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
    long long tracing = now_ns(CLOCK_PROCESS_CPUTIME_ID) / 1000;
    report("exit", format("%d", code), format("%lu %lld", call->arg[2], tracing));
    leave();
}

/* A signal that arrives before we have received a call withdraws it and leaves a gap in the ids.
 * Unless the handler restarts calls, the program then sees an EINTR that no real run would. */
static void check_for_gap(uint64_t id)
{
    static bool started;
    static uint64_t expected;
    bool gap = started && id != expected;
    signals_note_call(gap);
    if (gap)
        report("gap", "", "");
    started = true;
    expected = id + 1;
}

static void survey(struct call *call)
{
    jmp_buf back;
    refusal = &back;
    if (setjmp(back))
        answer(call, -EPERM);
    else
        handle(call);
    refusal = NULL;
}

static void serve_one_call(void)
{
    struct seccomp_notif notice = {0};
    if (ioctl(jail.listener, SECCOMP_IOCTL_NOTIF_RECV, &notice)) {
        if (errno != ENOENT && errno != EINTR)
            incomplete("cannot receive a system call: %m");
        watch_pause(); /* if the watcher is ending the run, sleep here and do not spin */
        watch_resume();
        return;
    }
    pthread_mutex_lock(&serving);
    check_for_gap(notice.id);
    if (notice.data.arch != AUDIT_ARCH_X86_64)
        barrier("a system call of another architecture");
    struct call call = {.tid = (pid_t)notice.pid, .number = notice.data.nr, .id = notice.id};
    memcpy(call.arg, notice.data.args, sizeof call.arg);
    if (call.number == SYS_sentinel && call.tid == jail.init)
        on_sentinel(&call);
    if (!jail.shell) { /* the first call is the shell's, in its new session */
        jail.shell = call.tid;
        watch_pause();
        priority_start(call.tid);
        watch_resume();
    }
    call_begins(&call);
    if (surveying)
        survey(&call);
    else
        handle(&call);

    struct seccomp_notif_resp response = {.id = notice.id};
    if (!call.answered)
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (call.result < 0)
        response.error = (int)call.result;
    else
        response.val = call.result;
    if (ioctl(jail.listener, SECCOMP_IOCTL_NOTIF_SEND, &response) && errno != ENOENT)
        incomplete("cannot answer a system call: %m");
    pthread_mutex_unlock(&serving);
}

int main(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* With SIGCHLD ignored or blocked, as a host may pass it on, nobody could wait for a child. */
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &child, NULL);
    static char buffer[1 << 16];
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    config_read();
    surveying = config.survey;
    real_niceness = getpriority(PRIO_PROCESS, 0);
    errno = 0;
    if (nice((int)config.nice) == -1 && errno)
        stop("failed", "cannot lower the priority: %m");
    limits_start();
    tree_start();
    jail_start();
    watch_start(between_calls);
    for (;;)
        serve_one_call();
}
