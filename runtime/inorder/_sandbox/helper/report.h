#pragma once
#include "base.h"

#include <setjmp.h>

void report(const char *tag, const char *subject, const char *detail);
void report_bytes(const char *tag, const char *subject, const void *bytes, size_t size);
void kill_on_leaving(pid_t process);
_Noreturn void leave(void);
_Noreturn void stop(const char *tag, const char *pattern, ...) PRINTF(2);
#define cut_short(...) stop("cut", __VA_ARGS__)
#define incomplete(...) stop("incomplete", __VA_ARGS__)

/* A barrier ends the run, unless it is a survey, which looks for them all. Then `barrier` jumps to
 * `refusal`, where the call is failed, and `soft_barrier` returns: its call can harm nothing. */
extern bool surveying;
extern jmp_buf *refusal;
_Noreturn void barrier(const char *pattern, ...) PRINTF(1);
void soft_barrier(const char *pattern, ...) PRINTF(1);
