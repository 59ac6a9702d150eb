/* What every file needs. It comes first, since it chooses the C library's features. */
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

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define PRINTF(at) __attribute__((format(printf, at, at + 1)))

/* No kernel has this call. PID 1 makes it last, to pass on the exit status and to expose a
 * trailing gap in the notification ids. */
#define SYS_sentinel 0x3ff0
#ifndef SYS_futex_waitv
#define SYS_futex_waitv 449
#endif
#ifndef SYS_mseal
#define SYS_mseal 462
#endif
#ifndef SYS_fchmodat2
#define SYS_fchmodat2 452
#endif
