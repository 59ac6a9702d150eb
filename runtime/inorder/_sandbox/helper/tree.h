#pragma once
#include "config.h"

/* The flags up to TIMES_SET, and KEPT, are mirrored in trace.py. */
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
    POLLED = 1 << 17, /* the run kept coming back to it */
    SHARED = 1 << 24,  /* it has been a name of an inode with other names */
    UNBOUND = 1 << 25, /* ...the one that it had at the start, and the run tried to change that */
};

struct looks { /* at one path, since the run last came upon a new file; see waits.c */
    unsigned stretch, count, returns, first_idle, last_idle;
    long long since;
    uint64_t state; /* of a path that the run has changed, at its last return there */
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
    const char *twins; /* for an inherited hard link: its device, inode and link count */
    char *target;
    struct listing *listing;
    int watch;
    unsigned links;
    struct node *unsettled, *next_unsettled; /* the children that status.c has yet to count */
    struct call *changer;                    /* the call that makes it one of those */
    bool contested;                          /* two such calls overlapped */
    int new_links, counted;                  /* what the children add, and what it adds itself */
    struct walker *walkers;
    struct call *relinker;
    char *seen; /* the last report of its mtime */
    struct looks looks;
    size_t attribute_bytes;
};

extern struct node *tree;
void tree_start(void);
struct node *tree_find(const struct node *parent, const char *name);
struct node *tree_child(struct node *parent, const char *name);
void tree_mark_layered(struct node *node, unsigned flags);
void tree_guard(struct node *directory);
void tree_check_events(void);
bool tree_is_clean(const struct node *node);
bool tree_is_real_directory(const struct node *node);
bool tree_was_replaced(const struct node *node, const struct statx *in_view);
bool is_first_inode(const struct node *node, const struct statx *now);
int tree_view(const struct node *node, struct statx *status);
const char *view_path(const struct node *node);
const char *upper_path(const struct node *node, char into[2 * PATH_MAX]);
void tree_report_times(const struct node *node);
void tree_report(void);
