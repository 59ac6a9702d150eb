#pragma once
#include "tracee.h"
#include "tree.h"

void times_note_seen(const struct call *call, struct node *node, const struct statx *status);
void times_note_set(const struct call *call);
