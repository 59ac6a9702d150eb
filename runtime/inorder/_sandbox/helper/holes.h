#pragma once
#include "walk.h"

void keep_holes(const struct place *place);
