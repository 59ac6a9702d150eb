#pragma once
#include "tracee.h"

/* The treatments are explained in machine.py. */
enum treatment { FACT = 'f', IDENTITY = 'i', COUNTER = 'c', OWN = 'o', BARRED = 'b' };

struct kernel_file {
    const char *path;
    enum treatment treatment;
    char *value; /* of a fact or an identity, as the host had it at the run's first look */
    size_t size;
    int open_error, read_error;
    bool is_directory;
};

const struct kernel_file *kernel_file(const char *path);
const struct kernel_file *kernel_file_behind(const char *descriptor_link);
bool is_the_hosts(const struct kernel_file *file);
void require_in_sandbox(const struct kernel_file *file);
void open_kernel_file(struct call *call, const struct kernel_file *file, int flags);
