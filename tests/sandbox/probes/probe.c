/* A static program that does the things which no everyday command does. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int use_ring(const char *use);
int use_watches(const char *use);
int stat_in_a_storm(const char *name, bool restart);
int end_a_worker(const char *how);

static void *keep_relinking(void *unused)
{
    for (int i = 0;; i++)
        if (symlink(i % 2 ? "a" : "b", "next") || rename("next", "link"))
            return unused;
}

/* Prints the first byte of each file that "link" led to while another thread retargeted it. */
static int follow_a_moving_link(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, keep_relinking, NULL);
    for (int i = 0; i < 2000; i++) {
        char byte;
        int fd = open("link", O_RDONLY);
        if (read(fd, &byte, 1) == 1)
            putchar(byte);
        close(fd);
    }
    return 0;
}

static volatile char racing_name[] = "w?";

static void *keep_renaming(void *unused)
{
    for (unsigned i = 0;; i++)
        racing_name[1] = (char)('a' + i % 26);
    return unused;
}

static int create_under_a_moving_name(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, keep_renaming, NULL);
    for (int i = 0; i < 8; i++)
        close(open((const char *)racing_name, O_CREAT | O_WRONLY, 0644));
    return 0;
}

int main(int count, char **arguments)
{
    const char *what = count > 1 ? arguments[1] : "";
    if (!strcmp(what, "read")) {
        char text[64];
        ssize_t size = read(open(arguments[2], O_RDONLY), text, sizeof text);
        return size < 0 || write(1, text, (size_t)size) != size;
    }
    if (!strcmp(what, "int80")) {
        long result = 20; /* getpid */
        __asm__ volatile("int $0x80" : "+a"(result) : : "r8", "r9", "r10", "r11", "memory");
        return 0;
    }
    if (!strcmp(what, "x32"))
        return syscall(0x40000000 | SYS_getpid) < 0;
    if (!strcmp(what, "ring"))
        return use_ring(arguments[2]);
    if (!strcmp(what, "watch"))
        return use_watches(arguments[2]);
    if (!strcmp(what, "undumpable"))
        return prctl(PR_SET_DUMPABLE, 0);
    if (!strcmp(what, "listener")) {
        struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                       &(struct sock_fprog){1, &allow}) < 0;
    }
    if (!strcmp(what, "unknown"))
        return syscall(500) < 0;
    if (!strcmp(what, "bad-arguments")) {
        static char long_path[8192];
        memset(long_path, '/', sizeof long_path - 1);
        struct stat status;
        long results[] = {
            syscall(SYS_open, 1, 0),        syscall(SYS_open, long_path, 0),
            syscall(SYS_stat, "/usr", 1),   syscall(SYS_stat, "", &status),
            syscall(SYS_fstat, -100, &status), syscall(SYS_openat, 99, "x", 0),
            syscall(SYS_getdents64, 99, long_path, 99),
            syscall(SYS_getdents64, open(".", O_RDONLY), long_path, 1),
            syscall(SYS_connect, 99, 1, 16),
        };
        for (size_t i = 0; i < sizeof results / sizeof *results; i++)
            printf("%ld\n", results[i]);
        return 0;
    }
    if (!strcmp(what, "storm"))
        return stat_in_a_storm(arguments[2], !strcmp(arguments[3], "restart"));
    if (!strcmp(what, "worker"))
        return end_a_worker(arguments[2]);
    if (!strcmp(what, "moving-link"))
        return follow_a_moving_link();
    if (!strcmp(what, "moving-name"))
        return create_under_a_moving_name();
    return 2;
}
