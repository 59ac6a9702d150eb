#pragma once
#include "tracee.h"

void require_own_process(pid_t pid);
void on_kill(struct call *call, pid_t pid, int number);
void on_getppid(struct call *call);
