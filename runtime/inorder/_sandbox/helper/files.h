#pragma once
#include "walk.h"

void on_open(struct call *call, int directory, uint64_t path, int flags);
void on_create(struct call *call, struct place place, bool is_symlink);
void on_remove(struct call *call, struct place place);
void note_rename(const struct place *from, const struct place *to);
void on_link(struct call *call, struct place from, struct place to);
void on_modify(struct place place, unsigned flags);
void on_access(struct call *call, struct place place, int mode);
void read_contents(struct node *node);
void prepare_write(struct place place);
void require_plain_acl(struct node *node);
void require_visible_attributes(const struct node *node);
