/* What the tracer does at each system call that the filter sends it. */
#include "calls.h"
#include "copies.h"
#include "deaths.h"
#include "facilities.h"
#include "files.h"
#include "interfaces.h"
#include "jail.h"
#include "kernel.h"
#include "kinds.h"
#include "limits.h"
#include "listing.h"
#include "locks.h"
#include "move.h"
#include "network.h"
#include "processes.h"
#include "programs.h"
#include "report.h"
#include "signals.h"
#include "space.h"
#include "status.h"
#include "times.h"
#include "tracee.h"
#include "util.h"
#include "waits.h"
#include "walk.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/vfs.h>

#define NOFOLLOW AT_SYMLINK_NOFOLLOW
#define ARG(index) (call->arg[index])
#define INT(index) ((int)call->arg[index])
#define PATH(index, flags) walk_argument(call, AT_FDCWD, ARG(index), flags)
#define PATH_AT(index, flags) walk_argument(call, INT(index), ARG(index + 1), flags)
#define FD(index) walk_fd(call, INT(index))
#define MINIMAL_ACL_BYTES 28
#define PR_GET_AUXILIARY_VECTOR 0x41555856
#define PR_FUTEX_TABLE 78

static void require_own_ids(const struct call *call, int first, int count, unsigned own)
{
    for (int i = first; i < first + count; i++)
        if (INT(i) != -1 && (unsigned)INT(i) != own)
            barrier("the command took on another user or group");
}

static void on_chown(struct call *call, struct place place, int owner)
{
    if (geteuid()) {
        require_own_ids(call, owner, 1, geteuid());
        require_own_ids(call, owner + 1, 1, getegid());
    }
    on_modify(place, ATTRIBUTES);
}

/* In a user namespace, a write by root takes these bits away. metadata.py looks if one did. */
static void on_chmod(struct place place, uint64_t mode)
{
    if (!geteuid() && mode & (S_ISUID | S_ISGID) && IS(REG, place))
        report("privileged", place.node->path, format("%u", (unsigned)mode & (S_ISUID | S_ISGID)));
    on_modify(place, ATTRIBUTES);
}

static void on_open_with_mode(struct call *call, int directory, uint64_t path, int flags,
                              uint64_t mode)
{
    if (!geteuid() && flags & O_CREAT && mode & (S_ISUID | S_ISGID))
        soft_barrier("the command made a file that is setuid or setgid");
    on_open(call, directory, path, flags);
}

static void on_set_times(struct call *call, struct place place)
{
    times_note_set(call);
    on_modify(place, ATTRIBUTES | TIMES_SET);
}

static void on_xattr(struct call *call, struct place place, size_t size)
{
    char name[256];
    if (!peek_string(call, ARG(1), name, sizeof name))
        return;
    bool plain_acl = starts_with(name, "system.posix_acl_") && size <= MINIMAL_ACL_BYTES;
    bool user = starts_with(name, "user.") && !starts_with(name, "user.overlay.");
    if ((!plain_acl && !user) || (IS(DIR, place) && !place.node->error))
        barrier("the command changed the extended attribute %s", name);
    space_note_attribute(place, user ? size : 0);
    on_modify(place, ATTRIBUTES);
}

/* A directory's attributes are versioned by its ctime. ls reads them only to print a "+". */
static void on_read_xattr(struct call *call, struct place place)
{
    require_in_sandbox(place.kernel);
    if (!EXISTS(place) || place.node->error)
        return;
    char kind = program_kind(call);
    if (kind != 'm') {
        require_plain_acl(place.node);
        require_visible_attributes(place.node);
    }
    if (IS(DIR, place))
        place.node->times_seen_by |= KIND(kind);
}

static void on_truncate(struct place place, uint64_t size)
{
    space_note_size(place, size);
    prepare_write(place);
    on_modify(place, ATTRIBUTES);
}

/* Root may raise a hard limit, but not from inside a user namespace. */
static void on_set_limit(struct call *call, int resource, uint64_t address)
{
    struct rlimit wanted, present;
    if (!geteuid() && address && peek(call, address, &wanted, sizeof wanted) &&
        !prlimit(call->tid, resource, NULL, &present) && wanted.rlim_max > present.rlim_max)
        barrier("the command raised a hard limit");
}

static void on_statfs(struct call *call, struct place place)
{
    if (!EXISTS(place) && !place.kernel)
        return;
    bool asked = EXISTS(place) || is_the_hosts(place.kernel); /* any ls looks for SELinux */
    if (asked && call->number == SYS_statfs && program_kind(call) == 'm')
        soft_barrier("the command asked about a file system");
    /* The kernel would describe the overlay, or the read-only root. */
    const struct node *node = place.node;
    const char *path = !node ? place.kernel->path : node->root ? node->root->path : node->path;
    struct statfs real;
    if (!statfs(path, &real))
        answer(call, poke(call, ARG(1), &real, sizeof real) ? 0 : -EFAULT);
    else if (!node)
        answer(call, -errno);
    else
        incomplete("cannot examine the file system of %s: %m", node->path);
}

static void on_mknod(struct call *call, struct place place, mode_t mode)
{
    if (S_ISCHR(mode) || S_ISBLK(mode))
        barrier("the command made a device");
    on_create(call, place, false);
}

static void on_openat2(struct call *call)
{
    uint64_t how[3]; /* flags, mode, resolve */
    if (!peek(call, ARG(2), how, sizeof how))
        return;
    if (how[2] & 0x11) /* RESOLVE_NO_XDEV and RESOLVE_IN_ROOT change where a path leads */
        barrier("the command opened a file with special path resolution");
    on_open_with_mode(call, INT(0), ARG(1), (int)how[0], how[1]);
}

/* A user namespace shows the supplementary groups as "nogroup". */
static void on_getgroups(struct call *call)
{
    static gid_t groups[NGROUPS_MAX];
    int count = getgroups(NGROUPS_MAX, groups);
    if (INT(0) && INT(0) < count)
        answer(call, -EINVAL);
    else if (!INT(0) || poke(call, ARG(1), groups, (size_t)count * sizeof *groups))
        answer(call, count);
}

/* The sandbox runs at a lower priority than the real run would. */
static void on_getpriority(struct call *call)
{
    if (INT(0) != PRIO_PROCESS)
        barrier("the command used its priority");
    require_own_process(INT(1));
    answer(call, 20 - real_niceness);
}

static void on_readlink(struct call *call, struct place place, int buffer)
{
    char target[PATH_MAX];
    if (!is_the_hosts(place.kernel) || INT(buffer + 1) <= 0)
        return;
    size_t room = INT(buffer + 1) < PATH_MAX ? (size_t)INT(buffer + 1) : PATH_MAX;
    ssize_t size = readlink(place.kernel->path, target, room);
    answer(call, size < 0 ? -errno : poke(call, ARG(buffer), target, (size_t)size) ? size : -EFAULT);
}

static void on_prctl(struct call *call)
{
    switch (INT(0)) {
    case PR_SET_PDEATHSIG:
        expect_signal(INT(1));
        return;
    case PR_SET_NAME: case PR_GET_NAME: case PR_GET_PDEATHSIG: case PR_GET_CHILD_SUBREAPER:
    case PR_GET_THP_DISABLE: case PR_GET_TIMERSLACK: case PR_GET_NO_NEW_PRIVS: case PR_GET_KEEPCAPS:
    case PR_GET_AUXILIARY_VECTOR: case PR_FUTEX_TABLE: case PR_SET_PTRACER:
    case PR_CAPBSET_READ: case PR_GET_DUMPABLE: case PR_SET_VMA: case PR_SET_CHILD_SUBREAPER:
    case PR_SET_THP_DISABLE: case PR_SET_TIMERSLACK: case PR_SET_NO_NEW_PRIVS:
        return;
    case PR_SET_DUMPABLE:
        if (ARG(1))
            return;
        barrier("the command made itself untraceable");
    }
    barrier("the command used prctl %d", INT(0));
}

static bool handle_read(struct call *call)
{
    switch (call->number) {
    case SYS_open: on_open_with_mode(call, AT_FDCWD, ARG(0), INT(1), ARG(2)); break;
    case SYS_openat: on_open_with_mode(call, INT(0), ARG(1), INT(2), ARG(3)); break;
    case SYS_openat2: on_openat2(call); break;
    case SYS_stat: on_stat(call, AT_FDCWD, ARG(0), 0, ARG(1), NULL); break;
    case SYS_lstat: on_stat(call, AT_FDCWD, ARG(0), NOFOLLOW, ARG(1), NULL); break;
    case SYS_fstat: if (INT(0) >= 0) on_stat(call, INT(0), 0, AT_EMPTY_PATH, ARG(1), NULL); break;
    case SYS_newfstatat: on_stat(call, INT(0), ARG(1), INT(3), ARG(2), NULL); break;
    case SYS_statx: on_stat(call, INT(0), ARG(1), INT(2), ARG(4), &(unsigned){INT(3)}); break;
    case SYS_access: on_access(call, PATH(0, 0), INT(1)); break;
    case SYS_faccessat: on_access(call, PATH_AT(0, 0), INT(2)); break;
    case SYS_faccessat2: on_access(call, PATH_AT(0, INT(3)), INT(2)); break;
    case SYS_readlink: on_readlink(call, PATH(0, NOFOLLOW), 1); break;
    case SYS_readlinkat: on_readlink(call, PATH_AT(0, NOFOLLOW), 2); break;
    case SYS_chdir: require_in_sandbox(PATH(0, 0).kernel); break;
    case SYS_statfs: on_statfs(call, PATH(0, 0)); break;
    case SYS_fstatfs: if (INT(0) >= 0) on_statfs(call, FD(0)); break;
    case SYS_copy_file_range: on_copy_range(call); break;
    case SYS_getxattr: case SYS_listxattr: on_read_xattr(call, PATH(0, 0)); break;
    case SYS_lgetxattr: case SYS_llistxattr: on_read_xattr(call, PATH(0, NOFOLLOW)); break;
    case SYS_fgetxattr: case SYS_flistxattr: if (INT(0) >= 0) on_read_xattr(call, FD(0)); break;
    case SYS_getdents64: on_getdents(call); break;
    case SYS_execve: on_exec(call, AT_FDCWD, ARG(0), ARG(1), 0); break;
    case SYS_execveat: on_exec(call, INT(0), ARG(1), ARG(2), INT(4)); break;
    default: return false;
    }
    return true;
}

static bool handle_write(struct call *call)
{
    switch (call->number) {
    case SYS_creat:
        on_open_with_mode(call, AT_FDCWD, ARG(0), O_CREAT | O_WRONLY | O_TRUNC, ARG(1));
        break;
    case SYS_mkdir: on_create(call, PATH(0, NOFOLLOW), false); break;
    case SYS_mkdirat: on_create(call, PATH_AT(0, NOFOLLOW), false); break;
    case SYS_mknod: on_mknod(call, PATH(0, NOFOLLOW), (mode_t)INT(1)); break;
    case SYS_mknodat: on_mknod(call, PATH_AT(0, NOFOLLOW), (mode_t)INT(2)); break;
    case SYS_symlink: on_create(call, PATH(1, NOFOLLOW), true); break;
    case SYS_symlinkat: on_create(call, PATH_AT(1, NOFOLLOW), true); break;
    case SYS_link: on_link(call, PATH(0, NOFOLLOW), PATH(1, NOFOLLOW)); break;
    case SYS_linkat:
        on_link(call, PATH_AT(0, INT(4) | (INT(4) & AT_SYMLINK_FOLLOW ? 0 : NOFOLLOW)),
                PATH_AT(2, NOFOLLOW));
        break;
    case SYS_unlink: case SYS_rmdir: on_remove(call, PATH(0, NOFOLLOW)); break;
    case SYS_unlinkat: on_remove(call, PATH_AT(0, NOFOLLOW)); break;
    case SYS_rename: on_rename(call, PATH(0, NOFOLLOW), PATH(1, NOFOLLOW), 0); break;
    case SYS_renameat: on_rename(call, PATH_AT(0, NOFOLLOW), PATH_AT(2, NOFOLLOW), 0); break;
    case SYS_renameat2:
        on_rename(call, PATH_AT(0, NOFOLLOW), PATH_AT(2, NOFOLLOW), (unsigned)INT(4));
        break;
    case SYS_truncate: on_truncate(PATH(0, 0), ARG(1)); break;
    case SYS_ftruncate: space_note_size(FD(0), ARG(1)); break;
    case SYS_fallocate: on_fallocate(call, FD(0)); break;
    case SYS_chmod: on_chmod(PATH(0, 0), ARG(1)); break;
    case SYS_fchmod: on_chmod(FD(0), ARG(1)); break;
    case SYS_fchmodat: on_chmod(PATH_AT(0, 0), ARG(2)); break;
    case SYS_fchmodat2: on_chmod(PATH_AT(0, INT(3)), ARG(2)); break;
    case SYS_chown: on_chown(call, PATH(0, 0), 1); break;
    case SYS_lchown: on_chown(call, PATH(0, NOFOLLOW), 1); break;
    case SYS_fchown: on_chown(call, FD(0), 1); break;
    case SYS_fchownat: on_chown(call, PATH_AT(0, INT(4)), 2); break;
    case SYS_utime: case SYS_utimes: on_set_times(call, PATH(0, 0)); break;
    case SYS_utimensat: on_set_times(call, ARG(1) ? PATH_AT(0, INT(3)) : FD(0)); break;
    case SYS_setxattr: on_xattr(call, PATH(0, 0), ARG(3)); break;
    case SYS_lsetxattr: on_xattr(call, PATH(0, NOFOLLOW), ARG(3)); break;
    case SYS_fsetxattr: on_xattr(call, FD(0), ARG(3)); break;
    case SYS_removexattr: on_xattr(call, PATH(0, 0), 0); break;
    case SYS_lremovexattr: on_xattr(call, PATH(0, NOFOLLOW), 0); break;
    case SYS_fremovexattr: on_xattr(call, FD(0), 0); break;
    case SYS_flock: on_flock(call); break;
    case SYS_fcntl:
        if ((INT(1) < F_GETLK || INT(1) > F_SETLKW) &&
            (INT(1) < F_OFD_GETLK || INT(1) > F_OFD_SETLKW))
            barrier("the command used fcntl %d", INT(1));
        on_record_lock(call);
        break;
    default: return false;
    }
    return true;
}

static bool handle_other(struct call *call)
{
    switch (call->number) {
    case SYS_socket: on_socket(call); break;
    case SYS_setsockopt: on_socket_option(call); break;
    case SYS_bind: on_address(call, ARG(1), (socklen_t)ARG(2), true); break;
    case SYS_connect: on_address(call, ARG(1), (socklen_t)ARG(2), false); break;
    case SYS_sendto: on_sendto(call); break;
    case SYS_sendmsg: case SYS_sendmmsg: on_send(call); break;

    case SYS_kill: case SYS_tkill: case SYS_rt_sigqueueinfo: on_kill(call, INT(0), INT(1)); break;
    case SYS_tgkill: case SYS_rt_tgsigqueueinfo:
        require_own_process(INT(0));
        expect_signal_at(call, INT(1), INT(2));
        break;
    case SYS_getppid: on_getppid(call); break;
    case SYS_pidfd_send_signal: expect_signal(INT(1)); break;
    case SYS_alarm: expect_signal(INT(0) ? SIGALRM : 0); break;
    case SYS_setitimer:
        expect_signal(!INT(0) ? SIGALRM : INT(0) == ITIMER_PROF ? SIGPROF : SIGVTALRM);
        break;
    case SYS_timer_create: on_timer_create(call); break;
    case SYS_rt_sigaction: on_sigaction(call); break;
    case SYS_getpgid: case SYS_getsid: case SYS_pidfd_open: case SYS_sched_setaffinity:
    case SYS_sched_getaffinity: case SYS_sched_getparam: case SYS_sched_getscheduler:
        require_own_process(INT(0));
        break;
    case SYS_prlimit64:
        require_own_process(INT(0));
        on_set_limit(call, INT(1), ARG(2));
        break;
    case SYS_setrlimit: on_set_limit(call, INT(0), ARG(1)); break;

    case SYS_setuid: require_own_ids(call, 0, 1, geteuid()); break;
    case SYS_setreuid: require_own_ids(call, 0, 2, geteuid()); break;
    case SYS_setresuid: require_own_ids(call, 0, 3, geteuid()); break;
    case SYS_setgid: require_own_ids(call, 0, 1, getegid()); break;
    case SYS_setregid: require_own_ids(call, 0, 2, getegid()); break;
    case SYS_setresgid: require_own_ids(call, 0, 3, getegid()); break;
    case SYS_getgroups: on_getgroups(call); break;
    case SYS_prctl: on_prctl(call); break;
    case SYS_getpriority: on_getpriority(call); break;

    case SYS_io_uring_setup: on_ring_setup(call); break;
    case SYS_io_uring_enter: on_ring_enter(call); break;
    case SYS_io_uring_register:
        barrier("the command registered something with io_uring, which cannot be traced");
    case SYS_fanotify_init: on_fanotify_init(call); break;
    case SYS_fanotify_mark: case SYS_inotify_add_watch:
        barrier("the command watched a file for changes");

    case SYS_ioctl:
        if (on_interface_ioctl(call))
            break;
        barrier("the command used ioctl %#x", (unsigned)INT(1));
    case SYS_setpriority: barrier("the command used its priority");
    case SYS_seccomp: case SYS_ptrace: barrier("the command tried to trace or filter a process");
    case SYS_sentinel: barrier("bash could not be started: %s", strerror(INT(0)));
    default: return false;
    }
    return true;
}

void handle(struct call *call)
{
    int number = call->number;
    if (number == SYS_alarm || number == SYS_setitimer || number == SYS_timer_create)
        waits_note_timer();
    if (number == SYS_kill && INT(1))
        waits_note_kill(call);
    deaths_note_call(call);
    if (!handle_read(call) && !handle_write(call) && !handle_other(call))
        barrier("the command used system call %d, which the tracer does not know", call->number);
}
