#pragma once
#include "tracee.h"

#define KIND(letter) (1u << ((letter) - 'a'))

extern unsigned kinds_executed;
char kind_of(const char *path);
char program_kind(const struct call *call);
