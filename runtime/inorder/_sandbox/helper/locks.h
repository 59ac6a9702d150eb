#pragma once
#include "tracee.h"

void on_flock(struct call *call);
void on_record_lock(struct call *call);
