#pragma once
#include "base.h"

void *allocate(void *old, size_t size);
void *remember(void *item, void **set, int (*compare)(const void *, const void *));
char *format(const char *pattern, ...) PRINTF(1);
bool starts_with(const char *text, const char *prefix);
bool within(const char *path, const char *directory);
long long now_ns(clockid_t clock);
