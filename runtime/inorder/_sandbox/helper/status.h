#pragma once
#include "tracee.h"

void on_stat(struct call *call, int directory, uint64_t path, int flags, uint64_t buffer,
             const unsigned *statx_mask);
