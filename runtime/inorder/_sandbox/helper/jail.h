#pragma once
#include "base.h"

extern struct jail {
    pid_t init;
    int pidfd, listener, view, out, err;
} jail;

void jail_start(void);
