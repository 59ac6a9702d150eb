#pragma once
#include "base.h"

struct call {
    pid_t tid;
    int number;
    uint64_t id, arg[6];
    bool answered; /* if not, the kernel carries the call out */
    long result;
};

void answer(struct call *call, long result);
void lend(struct call *call, int fd, bool close_on_exec);
bool peek(const struct call *call, uint64_t address, void *into, size_t size);
bool peek_string(const struct call *call, uint64_t address, char *into, size_t size);
bool poke(const struct call *call, uint64_t address, const void *from, size_t size);
bool tracee_link(const struct call *call, const char *name, char into[PATH_MAX]);
uint64_t thread_status(pid_t tid, const char *label, int base);
int tracee_fd(const struct call *call, int fd);
extern struct call current_call;
void call_begins(const struct call *call);
bool has_returned(const struct call *call);
bool still_in_flight(const struct call *earlier, const struct call *current);
