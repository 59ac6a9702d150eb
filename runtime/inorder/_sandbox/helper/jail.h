#pragma once
#include "base.h"

extern struct jail {
    pid_t init, shell; /* the first process of the command, once it has made a call */
    int pidfd, listener, view, out, err;
} jail;

void jail_start(void);
