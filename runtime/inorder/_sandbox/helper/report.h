#pragma once
#include "base.h"

void report(const char *tag, const char *subject, const char *detail);
void kill_on_leaving(pid_t process);
_Noreturn void leave(void);
_Noreturn void stop(const char *tag, const char *pattern, ...) PRINTF(2);
#define barrier(...) stop("barrier", __VA_ARGS__)
#define cut_short(...) stop("cut", __VA_ARGS__)
#define incomplete(...) stop("incomplete", __VA_ARGS__)
