#pragma once
#include "tracee.h"

void handle(struct call *call);
