#pragma once
#include "base.h"

#define TICK_MS 25

void watch_start(void (*tick)(void));
void watch_pause(void);
void watch_resume(void);
