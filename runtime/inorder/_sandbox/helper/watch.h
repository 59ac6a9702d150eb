#pragma once
#include "base.h"

void watch_start(void);
void watch_pause(void);
void watch_resume(void);
