#pragma once
#include "tracee.h"

void on_exec(struct call *call, int directory, uint64_t path, uint64_t argv, int flags);
