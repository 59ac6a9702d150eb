/* The namespaces, the mounts and the sandbox's PID 1. */
#include "jail.h"
#include "config.h"
#include "filter.h"
#include "report.h"
#include "util.h"

#include <linux/seccomp.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <sys/time.h>
#include <sys/wait.h>

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

#define NAMESPACES (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC)
#define STRAGGLER_MS 50

struct jail jail;
static int channel; /* this process's end of the set-up conversation */

static bool write_file(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool written = write(fd, text, strlen(text)) == (ssize_t)strlen(text);
    close(fd);
    return written;
}

/* Inside the sandbox: a failed step is told to the tracer. */
static int must(int result, const char *step)
{
    if (result < 0) {
        dprintf(channel, "cannot %s: %m", step);
        _exit(1);
    }
    return result;
}

static void set_read_only(const char *path, bool read_only)
{
    /* struct mount_attr, which older C libraries lack: set, clear, propagation, userns_fd. */
    uint64_t attributes[4] = {read_only, !read_only, 0, 0};
    must((int)syscall(SYS_mount_setattr, AT_FDCWD, path, read_only ? AT_RECURSIVE : 0, attributes,
                      sizeof attributes),
         "make the root read-only");
}

static int open_layer(const char *path)
{
    return must(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC), format("open %s", path));
}

static void mount_everything(void)
{
    must(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "make the mounts private");
    /* Layers are named by descriptor, since an earlier overlay may cover them. */
    char *options[COUNT(config.roots)];
    unsigned long flags[COUNT(config.roots)];
    for (size_t i = 0; i < config.root_count; i++) {
        const struct root *root = &config.roots[i];
        struct statvfs real;
        must(statvfs(root->path, &real), format("examine %s", root->path));
        flags[i] = real.f_flag & ST_NOEXEC ? MS_NOEXEC : 0;
        options[i] = format("lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d,"
                            "workdir=/proc/self/fd/%d,userxattr,volatile,index=off,xino=off",
                            open_layer(root->path), open_layer(root->upper),
                            open_layer(root->work));
    }
    for (size_t i = 0; i < config.root_count; i++)
        must(mount("overlay", config.roots[i].path, "overlay", flags[i], options[i]),
             format("mount an overlay on %s", config.roots[i].path));
    set_read_only("/", true);
    for (size_t i = 0; i < config.root_count; i++)
        set_read_only(config.roots[i].path, false);
    must(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL), "mount /proc");
}

static void raise_loopback(void)
{
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    int fd = must(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a socket");
    must(ioctl(fd, SIOCSIFFLAGS, &request), "raise the loopback interface");
    close(fd);
}

static _Noreturn void run_command(void)
{
    static char *no_variables[] = {NULL};
    setsid();
    umask((mode_t)config.umask);
    environ = config.env.at ? config.env.at : no_variables;
    if (!chdir(config.cwd))
        execlp(config.bash ? config.bash : "bash", "bash", "-c", config.command, (char *)NULL);
    syscall(SYS_sentinel, errno); /* from any process but PID 1, this is a barrier */
    _exit(127);
}

/* A process substitution may end a moment after its shell; anything slower is a daemon. */
static bool processes_remain(void)
{
    for (int waited = 0; waited < STRAGGLER_MS;) {
        pid_t ended = waitpid(-1, NULL, WNOHANG | __WALL);
        if (ended < 0)
            return false;
        if (!ended) {
            usleep(1000);
            waited++;
        }
    }
    return true;
}

static _Noreturn void be_init(int out, int err, pid_t tracer, uint64_t capabilities)
{
    char go;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (read(channel, &go, 1) != 1)
        _exit(1);
    mount_everything();
    raise_loopback();
    /* Numbering from the tracer's pid keeps older host processes' pids unused in here. */
    write_file("/proc/sys/kernel/ns_last_pid", format("%d", tracer));
    write_file("/proc/self/oom_score_adj", "1000");
    for (int capability = 0; capability < 64; capability++)
        if (!(capabilities >> capability & 1))
            prctl(PR_CAPBSET_DROP, capability);
    must(dup2(must(open("/dev/null", O_RDWR), "open /dev/null"), 0), "redirect stdin");
    must(dup2(out, 1), "redirect stdout");
    must(dup2(err, 2), "redirect stderr");

    char message[16];
    int length = snprintf(message, sizeof message, "%d",
                          must(filter_install(), "install the seccomp listener"));
    if (write(channel, message, (size_t)length) != length || read(channel, &go, 1) != 1)
        _exit(1);
    syscall(SYS_close_range, 3, ~0U, 0);

    pid_t command = fork();
    if (!command)
        run_command();
    close(1);
    close(2);
    int status = SIGKILL;
    while (command > 0 && waitpid(-1, &status, __WALL) != command) {}
    long daemons = processes_remain();
    struct rusage used;
    getrusage(RUSAGE_CHILDREN, &used);
    timeradd(&used.ru_utime, &used.ru_stime, &used.ru_utime);
    syscall(SYS_sentinel, (long)status, daemons,
            used.ru_utime.tv_sec * 1000000 + used.ru_utime.tv_usec);
    _exit(0);
}

/* Root keeps its power over every file only if every id that it has is mapped. */
static char *identity_map(const char *name, unsigned own)
{
    if (geteuid())
        return format("%u %u 1", own, own);
    char *map = "";
    FILE *ours = fopen(format("/proc/self/%s", name), "re");
    for (unsigned first, count; ours && fscanf(ours, "%u %*u %u", &first, &count) == 2;)
        map = format("%s%u %u %u\n", map, first, first, count);
    if (ours)
        fclose(ours);
    return map;
}

static void map_ids(void)
{
    if (geteuid())
        write_file(format("/proc/%d/setgroups", jail.init), "deny");
    if (!write_file(format("/proc/%d/uid_map", jail.init), identity_map("uid_map", geteuid())) ||
        !write_file(format("/proc/%d/gid_map", jail.init), identity_map("gid_map", getegid())))
        stop("failed", "cannot map the user into a user namespace: %m");
}

static void take_listener(void)
{
    char message[PATH_MAX] = "";
    if (write(channel, "", 1) != 1 || read(channel, message, sizeof message - 1) <= 0)
        stop("failed", "the sandbox died while it was set up");
    if (starts_with(message, "cannot"))
        stop("failed", "%s", message);
    jail.listener = (int)syscall(SYS_pidfd_getfd, jail.pidfd, atoi(message), 0);
    jail.view = open(format("/proc/%d/root", jail.init), O_PATH | O_DIRECTORY);
    if (jail.listener < 0 || jail.view < 0 || write(channel, "", 1) != 1)
        stop("failed", "cannot attach to the sandbox: %m");
    /* Only an optimisation, which Linux has from 6.6 on. */
    ioctl(jail.listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
}

void jail_start(void)
{
    int out[2], err[2], pair[2];
    if (pipe(out) || pipe(err) || socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair))
        stop("failed", "cannot make pipes: %m");
    uint64_t capabilities = 0;
    for (int capability = 0; capability < 64; capability++)
        capabilities |= (uint64_t)(prctl(PR_CAPBSET_READ, capability) == 1) << capability;
    pid_t tracer = getpid();
    jail.init = (pid_t)syscall(SYS_clone, NAMESPACES | CLONE_PIDFD | SIGCHLD, 0, &jail.pidfd, 0, 0);
    if (jail.init < 0)
        stop("failed", "cannot create namespaces: %m");
    channel = pair[!jail.init];
    close(pair[!!jail.init]);
    if (!jail.init)
        be_init(out[1], err[1], tracer, capabilities);
    kill_on_leaving(jail.init);
    close(out[1]);
    close(err[1]);
    jail.out = out[0];
    jail.err = err[0];
    map_ids();
    take_listener();
}
