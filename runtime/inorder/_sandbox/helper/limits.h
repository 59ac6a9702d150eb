#pragma once
#include "base.h"

/* The state here is the watching thread's, and others pause it first. */
extern int real_niceness;

void limits_start(void);
void limits_check(void);
void limits_check_space(void);
void limits_check_kills(void);
void priority_start(pid_t shell);
void priority_restore(void);
bool pump(int from, int to);
