#pragma once
#include "tracee.h"
#include "tree.h"

enum port_use { PORT_REFUSED, PORT_BOUND, PORT_REACHED };

void waits_note_progress(void);
void waits_note_timer(void);
void waits_note_kill(const struct call *call);
void waits_note_look(struct node *node);
void waits_note_port(unsigned port, enum port_use use);
void waits_tick(void);
void waits_report(void);
