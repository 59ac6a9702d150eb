/* Signals. One that arrives before the tracer has received a call withdraws the call. The kernel
 * then makes it again, unseen by the program, unless a handler without SA_RESTART runs: only then
 * does the program get an EINTR that no real run would. See signal(7) and seccomp_unotify(2). */
#include "signals.h"
#include "filter.h"
#include "kinds.h"
#include "tracee.h"

#include <signal.h>

#define BIT(number) (1ULL << ((number) - 1))
#define LAST_SIGNAL 64

/* Both are sets of signals, for all the run's processes together. */
static uint64_t expected = BIT(SIGCHLD), handled_without_restart;

void expect_signal(int number)
{
    if (number < 1 || number > LAST_SIGNAL || number == SIGKILL || number == SIGSTOP)
        return;
    expected |= BIT(number);
    if (!filter_shows_handler(number))
        handled_without_restart |= BIT(number);
}

bool signals_can_interrupt(void)
{
    return expected & handled_without_restart;
}

void on_sigaction(struct call *call)
{
    int number = (int)call->arg[0];
    uint64_t action[2]; /* handler, flags */
    if (!call->arg[1] || !peek(call, call->arg[1], action, sizeof action) ||
        action[0] <= (uint64_t)SIG_IGN || action[1] & SA_RESTART)
        return;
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
