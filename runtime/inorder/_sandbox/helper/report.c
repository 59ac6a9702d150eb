/* The report on stdout, and the one way in which a run ends. */
#include "report.h"

#include <signal.h>
#include <stdarg.h>
#include <sys/wait.h>

#define MOST_BARRIERS 1000 /* a program may try a refused call for ever */

bool surveying;
jmp_buf *refusal;
static pid_t init;

void kill_on_leaving(pid_t process)
{
    init = process;
}

void report(const char *tag, const char *subject, const char *detail)
{
    const char *fields[] = {tag, subject, detail};
    flockfile(stdout);
    for (size_t i = 0; i < COUNT(fields); i++)
        fwrite_unlocked(fields[i], 1, strlen(fields[i]) + 1, stdout);
    funlockfile(stdout);
}

/* The detail is in hexadecimal, since it may hold a NUL. */
void report_bytes(const char *tag, const char *subject, const void *bytes, size_t size)
{
    flockfile(stdout);
    printf("%s%c%s%c", tag, 0, subject, 0);
    for (const unsigned char *byte = bytes; size--; byte++) {
        putchar_unlocked("0123456789abcdef"[*byte >> 4]);
        putchar_unlocked("0123456789abcdef"[*byte & 15]);
    }
    putchar_unlocked('\0');
    funlockfile(stdout);
}

/* Closing stderr says that the report is whole, so nobody waits for the namespaces to go. */
void leave(void)
{
    if (init > 0)
        kill(init, SIGKILL);
    report("end", "", "");
    fflush(stdout);
    close(STDERR_FILENO);
    if (init > 0)
        waitpid(init, NULL, 0);
    _exit(0);
}

static _Noreturn void stop_with(const char *tag, const char *reason)
{
    flockfile(stdout); /* for good: the first thread to stop gives the only reason */
    report(tag, reason, "");
    leave();
}

#define SPELL_OUT(reason, pattern)                                                                 \
    char reason[2 * PATH_MAX];                                                                     \
    va_list arguments;                                                                             \
    va_start(arguments, pattern);                                                                  \
    vsnprintf(reason, sizeof reason, pattern, arguments);                                          \
    va_end(arguments)

void stop(const char *tag, const char *pattern, ...)
{
    SPELL_OUT(reason, pattern);
    stop_with(tag, reason);
}

static void meet_barrier(const char *reason, bool can_go_on)
{
    static int met;
    if (!surveying || !can_go_on || ++met > MOST_BARRIERS)
        stop_with("barrier", reason);
    report("barrier", reason, "");
}

void barrier(const char *pattern, ...)
{
    SPELL_OUT(reason, pattern);
    meet_barrier(reason, refusal);
    longjmp(*refusal, 1);
}

void soft_barrier(const char *pattern, ...)
{
    SPELL_OUT(reason, pattern);
    meet_barrier(reason, true);
}
