#pragma once
#include "walk.h"

void on_rename(struct call *call, struct place from, struct place to, unsigned flags);
