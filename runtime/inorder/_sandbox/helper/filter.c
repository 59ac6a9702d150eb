/* The seccomp filter. It is an allowlist: every call that is not named here goes to the tracer,
 * which stops the run at any that it does not know. */
#include "filter.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <signal.h>
#include <stddef.h>
#include <sys/ioctl.h>

#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif
#define CALL_NUMBERS 512
#define SHORTEST_REQUEST 17
#define LONGEST_REQUEST 40
#define FICLONE_REQUEST 0x40049409
#define TCGETS2_REQUEST 0x802c542a

/* These touch only the process itself, its kin, or descriptors that were traced when opened. */
static const short harmless[] = {
    SYS_read, SYS_write, SYS_close, SYS_close_range, SYS_lseek, SYS_pread64, SYS_pwrite64,
    SYS_readv, SYS_writev, SYS_preadv, SYS_pwritev, SYS_preadv2, SYS_pwritev2, SYS_sendfile,
    SYS_splice, SYS_tee, SYS_vmsplice,
    SYS_fsync, SYS_fdatasync, SYS_sync_file_range, SYS_fadvise64, SYS_readahead,
    SYS_dup, SYS_dup2, SYS_dup3, SYS_pipe, SYS_pipe2, SYS_getcwd,
    SYS_fchdir, SYS_umask, SYS_memfd_create, SYS_inotify_init, SYS_inotify_init1,

    SYS_mmap, SYS_mprotect, SYS_munmap, SYS_mremap, SYS_msync, SYS_madvise, SYS_brk, SYS_mlock,
    SYS_munlock, SYS_mlock2, SYS_mincore, SYS_membarrier, SYS_pkey_alloc, SYS_pkey_free,
    SYS_pkey_mprotect, SYS_get_mempolicy, SYS_set_mempolicy, SYS_mbind, SYS_mseal, SYS_mlockall,
    SYS_munlockall,

    SYS_poll, SYS_ppoll, SYS_select, SYS_pselect6, SYS_epoll_create, SYS_epoll_create1,
    SYS_epoll_ctl, SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_eventfd, SYS_eventfd2,
    SYS_signalfd, SYS_signalfd4, SYS_timerfd_create, SYS_timerfd_settime, SYS_timerfd_gettime,

    SYS_socketpair, SYS_accept, SYS_accept4, SYS_listen, SYS_shutdown, SYS_recvfrom, SYS_recvmsg,
    SYS_recvmmsg, SYS_getsockname, SYS_getpeername, SYS_getsockopt,

    SYS_clone, SYS_clone3, SYS_fork, SYS_vfork, SYS_exit, SYS_exit_group, SYS_wait4, SYS_waitid,
    SYS_futex, SYS_futex_waitv, SYS_set_robust_list, SYS_set_tid_address, SYS_rseq,
    SYS_arch_prctl, SYS_setsid,
    SYS_setpgid, SYS_getpgrp, SYS_getpid, SYS_gettid, SYS_getuid, SYS_geteuid,
    SYS_getgid, SYS_getegid, SYS_getresuid, SYS_getresgid, SYS_capget, SYS_getrlimit,
    SYS_getrusage, SYS_sched_yield, SYS_sched_get_priority_max, SYS_sched_get_priority_min,
    SYS_getcpu,

    SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigpending, SYS_rt_sigtimedwait,
    SYS_rt_sigsuspend, SYS_sigaltstack, SYS_pause, SYS_restart_syscall, SYS_getitimer,
    SYS_timer_settime, SYS_timer_gettime, SYS_timer_getoverrun, SYS_timer_delete,

    SYS_time, SYS_times, SYS_gettimeofday, SYS_clock_gettime, SYS_clock_getres, SYS_nanosleep,
    SYS_clock_nanosleep, SYS_uname, SYS_sysinfo, SYS_getrandom,
};

static struct sock_filter program[1024];
static unsigned short length;

static void emit(unsigned short code, unsigned char if_true, unsigned char if_false, unsigned k)
{
    program[length++] = (struct sock_filter){code, if_true, if_false, k};
}

static void load(size_t offset)
{
    emit(BPF_LD | BPF_W | BPF_ABS, 0, 0, (unsigned)offset);
}

static void decide(bool allow)
{
    emit(BPF_RET | BPF_K, 0, 0, allow ? SECCOMP_RET_ALLOW : SECCOMP_RET_USER_NOTIF);
}

/* Allows call `number` if its argument is among `values`, or with `allow` false, if it is not. */
static void by_argument(int number, size_t argument, bool allow, const unsigned *values,
                        size_t count)
{
    emit(BPF_JMP | BPF_JEQ | BPF_K, 0, (unsigned char)(2 * count + 2), (unsigned)number);
    load(offsetof(struct seccomp_data, args) + 8 * argument);
    for (size_t i = 0; i < count; i++) {
        emit(BPF_JMP | BPF_JEQ | BPF_K, 0, 1, values[i]);
        decide(allow);
    }
    decide(!allow);
}

static void allow_small_truncations(void)
{
    emit(BPF_JMP | BPF_JEQ | BPF_K, 0, 4, SYS_ftruncate);
    load(offsetof(struct seccomp_data, args[1]) + 4); /* the upper half of the size */
    emit(BPF_JMP | BPF_JEQ | BPF_K, 0, 1, 0);
    decide(true);
    decide(false);
}

static void allow_reading_own_limits(void)
{
    emit(BPF_JMP | BPF_JEQ | BPF_K, 0, 6, SYS_prlimit64);
    load(offsetof(struct seccomp_data, args[0])); /* the process */
    emit(BPF_JMP | BPF_JEQ | BPF_K, 0, 3, 0);
    load(offsetof(struct seccomp_data, args[2])); /* the new limit */
    emit(BPF_JMP | BPF_JEQ | BPF_K, 0, 1, 0);
    decide(true);
    decide(false);
}

/* A routing socket takes requests without an address. Those for its lists are short. */
static void allow_plain_sends(void)
{
    emit(BPF_JMP | BPF_JEQ | BPF_K, 0, 7, SYS_sendto);
    load(offsetof(struct seccomp_data, args[5])); /* the address's length */
    emit(BPF_JMP | BPF_JEQ | BPF_K, 0, 4, 0);
    load(offsetof(struct seccomp_data, args[2])); /* the message's */
    emit(BPF_JMP | BPF_JGE | BPF_K, 0, 1, SHORTEST_REQUEST);
    emit(BPF_JMP | BPF_JGT | BPF_K, 0, 1, LONGEST_REQUEST);
    decide(true);
    decide(false);
}

/* Runtimes set every signal's action as they start, so we leave out those that nobody sends. */
bool filter_shows_handler(int signal)
{
    switch (signal) {
    case SIGHUP: case SIGINT: case SIGQUIT: case SIGUSR1: case SIGUSR2: case SIGALRM: case SIGTERM:
    case SIGCHLD: case SIGCONT: case SIGURG: case SIGVTALRM: case SIGPROF: case SIGWINCH:
    case 32: case 33: /* the C library's own */
        return true;
    }
    return false;
}

static void trace_new_handlers(void)
{
    unsigned shown[NSIG];
    size_t count = 0;
    for (int signal = 1; signal < NSIG; signal++)
        if (filter_shows_handler(signal))
            shown[count++] = (unsigned)signal;
    emit(BPF_JMP | BPF_JEQ | BPF_K, 0, 6, SYS_rt_sigaction);
    load(offsetof(struct seccomp_data, args[1])); /* the new action, in two halves */
    emit(BPF_JMP | BPF_JEQ | BPF_K, 0, 3, 0);
    load(offsetof(struct seccomp_data, args[1]) + 4);
    emit(BPF_JMP | BPF_JEQ | BPF_K, 0, 1, 0);
    decide(true);
    load(offsetof(struct seccomp_data, nr));
    by_argument(SYS_rt_sigaction, 0, false, shown, count);
}

#define VALUES(...) (const unsigned[]){__VA_ARGS__}, COUNT(((const unsigned[]){__VA_ARGS__}))
#define ALLOW_IF(number, argument, ...) by_argument(number, argument, true, VALUES(__VA_ARGS__))

int filter_install(void)
{
    load(offsetof(struct seccomp_data, arch));
    emit(BPF_JMP | BPF_JEQ | BPF_K, 1, 0, AUDIT_ARCH_X86_64);
    decide(false);
    load(offsetof(struct seccomp_data, nr));

    ALLOW_IF(SYS_ioctl, 1, TCGETS, TCGETS2_REQUEST, TIOCGWINSZ, TIOCGPGRP, FIONREAD, FIONBIO,
             FIOCLEX, FIONCLEX, FICLONE_REQUEST);
    ALLOW_IF(SYS_fcntl, 1, F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_SETFL,
             F_GETPIPE_SZ, F_SETPIPE_SZ, F_ADD_SEALS, F_GET_SEALS);
    ALLOW_IF(SYS_sched_getaffinity, 0, 0); /* any other process may be outside */
    ALLOW_IF(SYS_sched_getparam, 0, 0);
    ALLOW_IF(SYS_sched_getscheduler, 0, 0);
    by_argument(SYS_setsockopt, 2, false, /* those that network.c knows */
                VALUES(SO_BINDTODEVICE, SO_BINDTOIFINDEX, SO_SNDBUFFORCE, SO_RCVBUFFORCE,
                       IP_ADD_MEMBERSHIP, IP_ADD_SOURCE_MEMBERSHIP, IP_UNICAST_IF, MCAST_JOIN_GROUP,
                       MCAST_JOIN_SOURCE_GROUP, IPV6_MULTICAST_IF, IPV6_JOIN_GROUP, IPV6_UNICAST_IF));
    allow_small_truncations();
    allow_reading_own_limits();
    allow_plain_sends();
    trace_new_handlers();

    bool allowed[CALL_NUMBERS + 1] = {false};
    for (size_t i = 0; i < COUNT(harmless); i++)
        allowed[harmless[i]] = true;
    for (unsigned number = 0; number < CALL_NUMBERS; number++) {
        if (allowed[number] != allowed[number + 1]) {
            emit(BPF_JMP | BPF_JGT | BPF_K, 1, 0, number);
            decide(allowed[number]);
        }
    }
    decide(false);

    struct sock_fprog filter = {length, program};
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                        SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW |
                            SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
                        &filter);
}
