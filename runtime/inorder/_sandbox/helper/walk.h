#pragma once
#include "kernel.h"
#include "tracee.h"
#include "tree.h"

struct place {
    struct node *node; /* NULL if the kernel will fail on the way, or for a pipe or /proc */
    int error;         /* 0, ENOENT, EACCES, or EPERM for a file of /proc or /sys */
    struct statx status;
    bool indirect; /* named by ".", ".." or "LINK/", which cannot be removed or renamed */
    bool slashed;  /* absent, and named with a slash at the end, so only a directory can be made */
    const struct kernel_file *kernel;
    struct node *former; /* for the descriptor of a deleted file: the name that it had */
    const struct root *former_root; /* ...and its overlay, in which case `status` is filled in */
};

struct place walk(struct call *call, int directory, const char *path, bool follow);
struct place walk_argument(struct call *call, int directory, uint64_t path, int at_flags);
struct place walk_fd(struct call *call, int fd);
void relink(struct call *call, struct node *node);
#define EXISTS(place) ((place).node && !(place).error)
#define IS(type, place) (EXISTS(place) && S_IS##type((place).status.stx_mode))
