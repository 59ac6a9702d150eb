#pragma once
#include "tracee.h"

extern bool signals_can_interrupt;
void handle(struct call *call);
