#pragma once
#include "base.h"

struct strings {
    char **at; /* ends with NULL */
    size_t count;
};

struct root { /* a directory that is covered by an overlay */
    const char *path, *upper, *work;
    struct node *node;
};

extern struct config {
    const char *bash, *command, *cwd, *workspace, *scratch, *layer;
    struct strings env, inherited, programs, readable, twins;
    struct root roots[8];
    size_t root_count;
    long long umask, nice, control, out, err, fine_device, survey;
    long long milliseconds, memory, output, disk, processes, paths;
} config;

void config_read(void);
