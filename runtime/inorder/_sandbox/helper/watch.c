/* The thread that watches the output, the executor's orders and the limits. It leaves the tracer
 * to sleep on the next system call alone, which is much quicker than polling for all of them. */
#include "watch.h"
#include "config.h"
#include "jail.h"
#include "limits.h"
#include "report.h"
#include "util.h"

#include <poll.h>
#include <pthread.h>

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static void (*on_tick)(void);

void watch_pause(void)
{
    pthread_mutex_lock(&turn);
}

void watch_resume(void)
{
    pthread_mutex_unlock(&turn);
}

/* The executor adds 1 to an eventfd to stop the run, and 2^32 to hurry it. */
static void obey(void)
{
    uint64_t orders;
    if (read((int)config.control, &orders, sizeof orders) != sizeof orders || (uint32_t)orders)
        cut_short("the run was stopped");
    priority_restore();
}

static void *watch(void *unused)
{
    enum { OUT, ERR, CONTROL, INIT };
    struct pollfd ready[] = {
        [OUT] = {jail.out, POLLIN, 0},
        [ERR] = {jail.err, POLLIN, 0},
        [CONTROL] = {(int)config.control, POLLIN, 0},
        [INIT] = {jail.pidfd, POLLIN, 0},
    };
    long long next_tick = now_ns(CLOCK_MONOTONIC) + TICK_MS * 1000000LL;
    for (;;) {
        if (poll(ready, COUNT(ready), TICK_MS) < 0)
            continue;
        watch_pause();
        if (ready[CONTROL].revents)
            obey();
        if (ready[INIT].revents)
            cut_short("the sandbox was killed");
        if (ready[OUT].revents && !pump(jail.out, (int)config.out))
            ready[OUT].fd = -1;
        if (ready[ERR].revents && !pump(jail.err, (int)config.err))
            ready[ERR].fd = -1;
        if (now_ns(CLOCK_MONOTONIC) >= next_tick) {
            limits_check();
            on_tick();
            fflush(stdout); /* for whoever asks if a run in progress is still current */
            next_tick = now_ns(CLOCK_MONOTONIC) + TICK_MS * 1000000LL;
        }
        watch_resume();
    }
    return unused;
}

void watch_start(void (*tick)(void))
{
    on_tick = tick;
    pthread_t thread;
    if ((errno = pthread_create(&thread, NULL, watch, NULL)))
        stop("failed", "cannot start a thread: %m");
}
