#pragma once
#include "tree.h"

bool directory_is_in_use(const struct node *directory);
bool file_is_in_use(const struct node *file);
bool file_is_mapped(const struct node *file);
