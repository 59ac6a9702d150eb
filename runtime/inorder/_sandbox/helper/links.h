#pragma once
#include "walk.h"

bool has_link_groups(void);
bool is_original(const struct place *place);
bool is_shared(const struct place *place);
void links_unbind(const struct place *place);
void links_carry(const struct place *place);
void links_add(struct call *call, const struct place *from, const struct place *to);
bool are_twins(const struct place *a, const struct place *b);
bool links_correct(const struct place *place, struct statx *status);
bool has_attributes(int fd);
bool copy_into(int copy, int source, const struct statx *status);
void links_report(void);
