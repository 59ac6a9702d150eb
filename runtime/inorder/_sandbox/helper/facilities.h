#pragma once
#include "tracee.h"

void on_ring_setup(struct call *call);
void on_ring_enter(struct call *call);
void on_fanotify_init(struct call *call);
