#pragma once
#include "base.h"

int filter_install(void);
bool filter_shows_handler(int signal);
