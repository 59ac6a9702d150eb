/* inorder-helper runs one command in a sandbox and reports all that the command looked at.
 *
 * The helper itself is the tracer. It stays outside the namespaces, so it sees the real file
 * system with the user's real credentials, and reaches the sandbox's view through `jail.view`.
 * It reads its configuration from stdin and writes its report to stdout, both as NUL-ended
 * fields. Memory is never freed: the process lasts for one run. */
#pragma once
#define _GNU_SOURCE

#if !defined(__linux__) || !defined(__x86_64__)
#error "The sandbox needs Linux on x86-64."
#endif

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#define PROTOCOL "2"
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define PRINTF(at) __attribute__((format(printf, at, at + 1)))

/* No kernel has this call. PID 1 makes it last, to pass on the exit status and to expose a
 * trailing gap in the notification ids. */
#define SYS_sentinel 0x3ff0
#ifndef SYS_fchmodat2
#define SYS_fchmodat2 452
#endif

/* config.c */
struct strings {
    char **at; /* ends with NULL */
    size_t count;
};

struct root { /* a directory that is covered by an overlay */
    const char *path, *upper, *work;
    struct node *node;
};

extern struct config {
    const char *bash, *command, *cwd, *workspace, *scratch;
    struct strings env, inherited, programs, readable;
    struct root roots[8];
    size_t root_count;
    long long umask, nice, control, out, err, fine_device;
    long long milliseconds, memory, output, disk, processes, paths;
} config;

void config_read(void);
void *allocate(void *old, size_t size);
char *format(const char *pattern, ...) PRINTF(1);
bool starts_with(const char *text, const char *prefix);
bool within(const char *path, const char *directory);
long long now_ns(clockid_t clock);

/* main.c */
void report(const char *tag, const char *subject, const char *detail);
_Noreturn void stop(const char *tag, const char *pattern, ...) PRINTF(2);
#define barrier(...) stop("barrier", __VA_ARGS__)
#define cut_short(...) stop("cut", __VA_ARGS__)
#define incomplete(...) stop("incomplete", __VA_ARGS__)

/* jail.c, filter.c */
extern struct jail {
    pid_t init;
    int pidfd, listener, view, out, err;
} jail;

void jail_start(void);
int filter_install(void);

/* watch.c. The state in limits.c is the watching thread's, and others pause it first. */
void watch_start(void);
void watch_pause(void);
void watch_resume(void);

/* limits.c */
void limits_start(void);
void limits_check(void);
void limits_check_space(void);
void priority_start(pid_t shell);
void priority_restore(void);
bool pump(int from, int to);

/* tracee.c */
struct call {
    pid_t tid;
    int number;
    uint64_t id, arg[6];
    bool answered; /* if not, the kernel carries the call out */
    long result;
};

void answer(struct call *call, long result);
bool peek(const struct call *call, uint64_t address, void *into, size_t size);
bool peek_string(const struct call *call, uint64_t address, char *into, size_t size);
bool poke(const struct call *call, uint64_t address, const void *from, size_t size);
bool tracee_link(const struct call *call, const char *name, char into[PATH_MAX]);
int tracee_fd(const struct call *call, int fd);
void call_begins(const struct call *call);
bool has_returned(const struct call *call);
bool still_in_flight(const struct call *earlier, const struct call *current);

/* tree.c. The flags up to TIMES_SET, and KEPT, are mirrored in trace.py. */
enum {
    INHERITED = 1 << 0,   /* an ancestor candidate's write supplies it */
    DIRTY = 1 << 1,       /* the run tried to change it */
    REPLACED = 1 << 2,    /* the run tried to bind the name to something else, or to nothing */
    IN_PLACE = 1 << 3,    /* the run tried to change or move the inode that was there before */
    ATTRIBUTES = 1 << 4,  /* ...by chmod, chown, utimes or setxattr */
    CHANGED = 1 << 5,     /* a directory in which the run tried to bind a name */
    GONE = 1 << 6,        /* absent from the view at the end */
    LAYER_TIMES = 1 << 7, /* a directory whose times an ancestor candidate changed */
    TIMES_SET = 1 << 8,
    OPAQUE = 1 << 9, /* an inherited directory that hides the real one */
    LOOKED = 1 << 10,
    GUARDED = 1 << 11,
    OPENED = 1 << 12,
    CHILDLESS = 1 << 13, /* not a directory in the view at the end */
    WRITTEN = 1 << 14,
    ACL_IS_PLAIN = 1 << 15,
    KEPT = 1 << 16, /* REPLACED, but the attempts failed */
};

struct node {
    struct node *parent, *next_in_bucket, *next;
    struct node *layered, *next_layered; /* the children that are inherited or replaced */
    const char *path, *name;
    const struct root *root;
    unsigned flags;
    unsigned times_seen_by, links_seen_by; /* sets of program kinds */
    int error;                             /* of the first look: 0, ENOENT or EACCES */
    struct statx base;                     /* from before the run's first access */
    char *target;
    struct listing *listing;
    int watch;
    unsigned links;
    struct walker *walkers;
    struct call *relinker;
};

extern struct node *tree;
void tree_start(void);
struct node *tree_find(const struct node *parent, const char *name);
struct node *tree_child(struct node *parent, const char *name);
void tree_mark_layered(struct node *node, unsigned flags);
void tree_guard(struct node *directory);
bool tree_is_clean(const struct node *node);
bool tree_is_real_directory(const struct node *node);
bool tree_was_replaced(const struct node *node, const struct statx *in_view);
int tree_view(const struct node *node, struct statx *status);
const char *view_path(const struct node *node);
void tree_report_times(const struct node *node);
void tree_report(void);

/* walk.c */
struct place {
    struct node *node; /* NULL if the kernel will fail on the way, or for a pipe or /proc */
    int error;         /* 0, ENOENT, EACCES, or EPERM for a file of /proc or /sys */
    struct statx status;
    bool indirect; /* named by ".", ".." or "LINK/", which cannot be removed or renamed */
};

struct place walk(struct call *call, int directory, const char *path, bool follow);
struct place walk_argument(struct call *call, int directory, uint64_t path, int at_flags);
struct place walk_fd(struct call *call, int fd);
void relink(struct call *call, struct node *node);
#define EXISTS(place) ((place).node && !(place).error)
#define IS(type, place) (EXISTS(place) && S_IS##type((place).status.stx_mode))

/* writers.c */
void require_no_writer(const struct node *file);

/* usage.c */
bool directory_is_in_use(const struct node *directory);
bool file_is_mapped(const struct node *file);

/* calls.c, files.c, move.c, status.c, listing.c, programs.c, network.c */
extern bool signals_can_interrupt;
void handle(struct call *call);

void on_open(struct call *call, int directory, uint64_t path, int flags);
void on_create(struct call *call, struct place place, bool is_symlink);
void on_remove(struct call *call, struct place place);
void on_rename(struct call *call, struct place from, struct place to, unsigned flags);
void note_rename(const struct place *from, const struct place *to);
void move_directory(struct call *call, struct place from, struct place to);
void on_link(struct call *call, struct place from, struct place to);
void on_modify(struct place place, unsigned flags);
void on_lock(struct call *call, int fd);
void on_access(struct call *call, struct place place, int mode);
void read_contents(struct node *node);
void prepare_write(struct place place);
void require_plain_acl(struct node *node);

void on_stat(struct call *call, int directory, uint64_t path, int flags, uint64_t buffer,
             const unsigned *statx_mask);

void list(struct node *directory);
void on_getdents(struct call *call);

extern unsigned kinds_executed;
char program_kind(const struct call *call);
#define KIND(letter) (1u << ((letter) - 'a'))
void on_exec(struct call *call, int directory, uint64_t path, uint64_t argv, int flags);

void on_socket(struct call *call);
void on_address(struct call *call, uint64_t address, size_t size, bool binding);
void on_send(struct call *call);
