#pragma once
#include "tracee.h"

void on_sigaction(struct call *call);
void on_timer_create(struct call *call);
void expect_signal(int number);
void expect_signal_at(const struct call *call, pid_t target, int number);
void signals_note_call(bool after_gap);
void signals_report(void);
