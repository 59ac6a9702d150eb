#pragma once
#include "base.h"

int filter_install(void);
