#pragma once
#include "tracee.h"

void deaths_note_call(const struct call *call);
void deaths_report(int status);
