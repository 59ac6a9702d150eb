#pragma once
#include "tracee.h"
#include "tree.h"

void list(struct node *directory);
void on_getdents(struct call *call);
