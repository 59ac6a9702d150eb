#pragma once
#include "tracee.h"
#include "walk.h"

void space_note_write(const struct node *node);
void space_note_attribute(struct place place, size_t size);
void space_note_size(struct place place, uint64_t size);
void on_fallocate(struct call *call, struct place place);
void space_report(void);
