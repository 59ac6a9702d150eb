/* Signals. One that arrives before the tracer has received a call withdraws the call. The kernel
 * then makes it again, unseen by the program, unless a handler without SA_RESTART runs: only then
 * does the program get an EINTR that no real run would. See signal(7) and seccomp_unotify(2). */
#include "signals.h"
#include "filter.h"
#include "jail.h"
#include "kinds.h"
#include "report.h"
#include "tracee.h"
#include "util.h"

#include <poll.h>
#include <signal.h>

#define BIT(number) (1ULL << ((number) - 1))
#define LAST_SIGNAL 64
#define MOST_DELIVERIES 32
#define IGNORED_BY_DEFAULT (BIT(SIGCHLD) | BIT(SIGCONT) | BIT(SIGURG) | BIT(SIGWINCH))

/* These are sets of signals, for all the run's processes together. */
static uint64_t expected = BIT(SIGCHLD), handled_without_restart, handled_once;

/* A signal for one process or thread explains no call that is withdrawn after that has ended. */
static struct delivery {
    pid_t target; /* by its number in the sandbox */
    int number;
    bool suspect, ended;
} deliveries[MOST_DELIVERIES];
static size_t delivery_count;

static _Noreturn void interrupted(void)
{
    incomplete("a signal interrupted a traced system call");
}

static bool can_be_handled(int number)
{
    return number >= 1 && number <= LAST_SIGNAL && number != SIGKILL && number != SIGSTOP;
}

void expect_signal(int number)
{
    if (!can_be_handled(number))
        return;
    expected |= BIT(number);
    if (!filter_shows_handler(number))
        handled_without_restart |= BIT(number);
}

static void forget(struct delivery *delivery)
{
    *delivery = deliveries[--delivery_count];
}

/* A handler that is used once may tidy up and raise its signal again. That kills the process as
 * the handler returns, so the call that it interrupted is never seen to fail. */
static bool dies_in_handler(const struct call *call, pid_t target, int number)
{
    if (!(handled_once & ~IGNORED_BY_DEFAULT & BIT(number)))
        return false;
    uint64_t handled = thread_status(call->tid, "SigCgt:", 16) |
                       thread_status(call->tid, "SigIgn:", 16);
    return thread_status(call->tid, "SigBlk:", 16) & ~handled & BIT(number) &&
           (uint64_t)target == thread_status(call->tid, "NSpid:", 10);
}

/* Whether only that process or thread can take it. kill accepts any thread for its process. */
static bool is_for_one(const struct call *call, pid_t target)
{
    if (target <= 0 || (call->number != SYS_kill && call->number != SYS_rt_sigqueueinfo))
        return target > 0;
    char path[32], text[512] = "";
    snprintf(path, sizeof path, "proc/%d/status", target);
    int fd = openat(jail.view, path, O_RDONLY);
    const char *group = read(fd, text, sizeof text - 1) > 0 ? strstr(text, "\nTgid:") : NULL;
    close(fd);
    return !group || atoi(group + strlen("\nTgid:")) == target;
}

void expect_signal_at(const struct call *call, pid_t target, int number)
{
    if (!can_be_handled(number))
        return;
    if (dies_in_handler(call, target, number)) {
        pid_t process = (pid_t)thread_status(call->tid, "NStgid:", 10);
        struct delivery *cause = NULL;
        size_t causes = 0;
        for (struct delivery *each = deliveries; each < deliveries + delivery_count; each++)
            if (each->number == number && (each->target == process || each->target == target))
                cause = each, causes++;
        if (causes == 1) /* an earlier one's handler may have returned */
            forget(cause);
    } else if (handled_without_restart & BIT(number) && delivery_count < MOST_DELIVERIES &&
               is_for_one(call, target)) {
        deliveries[delivery_count++] = (struct delivery){.target = target, .number = number};
    } else {
        expect_signal(number);
    }
}

static bool has_ended(pid_t target)
{
    char path[32];
    snprintf(path, sizeof path, "proc/%d", target);
    return faccessat(jail.view, path, F_OK, 0) &&
           !poll(&(struct pollfd){jail.listener, POLLIN, 0}, 1, 0);
}

/* A withdrawn call shows only as a gap before a later one. So a delivery is over at the first call
 * after we saw its target gone and no call waiting. */
void signals_note_call(bool after_gap)
{
    if (after_gap && expected & handled_without_restart)
        interrupted();
    for (size_t i = delivery_count; i--;) {
        struct delivery *delivery = &deliveries[i];
        delivery->suspect |= after_gap;
        if (!delivery->ended)
            delivery->ended = has_ended(delivery->target);
        else if (delivery->suspect)
            interrupted();
        else
            forget(delivery);
    }
}

void signals_report(void)
{
    for (size_t i = 0; i < delivery_count; i++)
        if (deliveries[i].suspect)
            interrupted();
}

void on_sigaction(struct call *call)
{
    int number = (int)call->arg[0];
    uint64_t action[2]; /* handler, flags */
    if (!call->arg[1] || !peek(call, call->arg[1], action, sizeof action) ||
        action[0] <= (uint64_t)SIG_IGN || action[1] & SA_RESTART)
        return;
    if (action[1] & SA_RESETHAND)
        handled_once |= BIT(number);
    /* dash does not ask for restarts, and needs no EINTR: it waits in sigsuspend. A restarted
     * call is one whose signal came a moment sooner, which can happen in a real run too. */
    action[1] |= SA_RESTART;
    if (number != SIGCHLD || program_kind(call) != 's' ||
        !poke(call, call->arg[1], action, sizeof action))
        handled_without_restart |= BIT(number);
}

void on_timer_create(struct call *call)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGALRM};
    if (call->arg[1] && !peek(call, call->arg[1], &event, sizeof event))
        return;
    if (event.sigev_notify != SIGEV_NONE)
        expect_signal(event.sigev_signo);
}
