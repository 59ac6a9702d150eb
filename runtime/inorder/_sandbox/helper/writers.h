#pragma once
#include "tree.h"

void require_no_writer(const struct node *file);
