/* The report on stdout, and the one way in which a run ends. */
#include "report.h"

#include <signal.h>
#include <stdarg.h>
#include <sys/wait.h>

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

void stop(const char *tag, const char *pattern, ...)
{
    char reason[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, pattern);
    vsnprintf(reason, sizeof reason, pattern, arguments);
    va_end(arguments);
    flockfile(stdout); /* for good: the first thread to stop gives the only reason */
    report(tag, reason, "");
    leave();
}
