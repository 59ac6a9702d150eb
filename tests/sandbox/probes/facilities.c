/* Rings, watches and storms of signals. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/io_uring.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/fanotify.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define IS(text, word) (!strcmp(text, word))

/* Submits one entry, and prints its result. */
int use_ring(const char *use)
{
    struct io_uring_params p = {.flags = IS(use, "poller") ? IORING_SETUP_SQPOLL : 0};
    int ring = (int)syscall(SYS_io_uring_setup, 4, &p), file = open("a", O_RDONLY);
    if (ring < 0 || IS(use, "poller"))
        return ring < 0;
    if (IS(use, "register"))
        return syscall(SYS_io_uring_register, ring, IORING_REGISTER_FILES, &file, 1) < 0;
    int rights = PROT_READ | PROT_WRITE;
    char *queues = mmap(NULL, 4096, rights, MAP_SHARED, ring, IORING_OFF_SQ_RING), text[8];
    struct io_uring_sqe *entry = mmap(NULL, 4096, rights, MAP_SHARED, ring, IORING_OFF_SQES);
    struct epoll_event event = {.events = EPOLLOUT};
    if (IS(use, "open"))
        *entry = (struct io_uring_sqe){.opcode = IORING_OP_OPENAT, .fd = AT_FDCWD, .addr = (long)"a"};
    else if (IS(use, "read"))
        *entry = (struct io_uring_sqe){
            .opcode = IORING_OP_READ, .fd = file, .addr = (long)text, .len = sizeof text};
    else
        *entry = (struct io_uring_sqe){.opcode = IORING_OP_EPOLL_CTL, .fd = epoll_create1(0),
                                       .addr = (long)&event, .len = EPOLL_CTL_ADD, .off = 1};
    *(unsigned *)(queues + p.sq_off.tail) = 1;
    if (syscall(SYS_io_uring_enter, ring, IS(use, "early") ? 2 : 1, 1, IORING_ENTER_GETEVENTS, 0, 0) != 1)
        return 1;
    return printf("%d\n", ((struct io_uring_cqe *)(queues + p.cq_off.cqes))->res) < 0;
}

int use_watches(const char *use)
{
    int plain = fanotify_init(FAN_REPORT_FID | FAN_CLOEXEC, O_RDONLY);
    int privileged = fanotify_init(FAN_CLASS_CONTENT, O_RDONLY), other = inotify_init();
    printf("%d %d %d %d\n", plain, fcntl(plain, F_GETFD), privileged, other);
    if (IS(use, "fanotify"))
        fanotify_mark(plain, FAN_MARK_ADD, FAN_CREATE, AT_FDCWD, ".");
    if (IS(use, "inotify"))
        inotify_add_watch(other, ".", IN_CREATE);
    return 0;
}

static void on_signal(int number)
{
    (void)number;
}

/* Prints how many times stat failed while a timer kept interrupting it. */
int stat_in_a_storm(const char *name, bool restart)
{
    int number = IS(name, "alarm") ? SIGALRM : IS(name, "urgent") ? SIGURG : SIGRTMIN + 5;
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = on_signal}, NULL); /* it is never sent */
    kill(getpid(), 0);
    sigaction(number, &(struct sigaction){.sa_handler = on_signal, .sa_flags = restart * SA_RESTART},
              NULL);
    timer_t timer;
    if (number == SIGALRM) {
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, NULL);
    } else {
        timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = number}, &timer);
        timer_settime(timer, 0, &(struct itimerspec){{0, 50000}, {0, 50000}}, NULL);
    }
    int failures = 0;
    struct stat status;
    for (int i = 0; i < (restart ? 1000 : 2000000) && !failures; i++)
        failures += stat("/usr", &status) != 0;
    signal(number, SIG_IGN);
    return printf("%d\n", failures) < 0;
}

static void raise_again(int number)
{
    raise(number);
}

/* Signals a busy worker whose handler is used once, and does not restart calls. A worker that
 * "survives" prints if it saw a call fail, and so does one that dies "later", outside the handler.
 * Afterwards, calls are withdrawn by a harmless signal. */
int end_a_worker(const char *how)
{
    struct sigaction once = {.sa_handler = IS(how, "dies") ? raise_again : on_signal,
                             .sa_flags = SA_RESETHAND}, now;
    sigaction(SIGTERM, &once, NULL);
    for (int round = 0; round < (IS(how, "dies") ? 20 : 2000); round++) {
        int ready[2], status = pipe(ready);
        pid_t worker = fork();
        if (!worker) {
            struct stat usr;
            close(ready[1]);
            while (!(status = stat("/usr", &usr)) && !sigaction(SIGTERM, NULL, &now) &&
                   now.sa_handler != SIG_DFL) {}
            if (status && dprintf(1, "interrupted\n"))
                _exit(IS(how, "later") ? raise(SIGTERM) : 1);
            _exit(0);
        }
        close(ready[1]);
        status = (int)read(ready[0], &status, 1);
        close(ready[0]);
        kill(worker, SIGTERM);
        if (waitpid(worker, &status, 0) && status && !IS(how, "dies"))
            return 0;
    }
    return IS(how, "dies") ? stat_in_a_storm("urgent", true) : 0;
}
