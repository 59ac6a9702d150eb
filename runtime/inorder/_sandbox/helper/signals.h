#pragma once
#include "tracee.h"

void on_sigaction(struct call *call);
void on_timer_create(struct call *call);
void expect_signal(int number);
bool signals_can_interrupt(void);
