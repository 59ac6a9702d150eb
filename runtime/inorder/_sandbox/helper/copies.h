#pragma once
#include "tracee.h"

void on_copy_range(struct call *call);
